// Tells the collector which code is where, as libraries come and go.
//
// dlopen is not wrapped, because that would change its search path. Instead the loader's own allocations are watched:
// it callocs a record for a library before mapping it, allocates again before relocating it, and frees the record last.
#pragma once

#include <link.h>

#include <cstdint>

#include "agent/process.h"

namespace tinyprof::agent {

// All that are loaded. After a fork the loader's list may be half changed, so the agent's own is used.
void announce_modules(ThreadWriter& writer, channel::Origin origin);
void ensure_announced(const link_map* map, ThreadWriter& writer);
// For a detach, after which libraries come and go unseen. No thread is in a hook.
void forget_modules();

// Whether the loader might ask for a library's record with these arguments of calloc.
inline bool may_be_library_record(uint64_t count, uint64_t size) { return size == 1 && count >= 1024; }
// The loader has allocated `block`.
void loader_allocated(void* block, bool may_be_record);
// The loader is about to free `block`.
void loader_freeing(void* block);

const char* executable_path(char* buffer, uint64_t size);

}  // namespace tinyprof::agent
