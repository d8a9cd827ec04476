// Tells the collector which code is where, as libraries come and go.

#pragma once

#include <link.h>

#include <cstdint>

#include "agent/base/process.h"

namespace tinyprof::agent {

// All that are loaded. After a fork the loader's list may be half changed, so the agent's own is used.
void announce_modules(ThreadWriter& writer, Origin origin);
void ensure_announced(const link_map* map, ThreadWriter& writer);
// Does nothing unless `map` is a module that has been announced.
void announce_unloaded(const link_map* map);

// For a detach, after which libraries come and go unseen. No thread is in a hook.
void forget_modules();

const char* executable_path(char* buffer, uint64_t size);

}  // namespace tinyprof::agent
