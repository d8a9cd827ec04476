// Notices libraries being loaded and unloaded.
//
// dlopen is not wrapped, because that would change its search path. Instead the loader's own allocations are watched:
// it callocs a record for a library before mapping it, allocates again before relocating it, and frees the record last.
#pragma once

#include <cstdint>

namespace tinyprof::agent {

// Whether the loader might ask for a library's record with these arguments of calloc.
inline bool may_be_library_record(uint64_t count, uint64_t size) { return size == 1 && count >= 1024; }
// The loader has allocated `block`.
void loader_allocated(void* block, bool may_be_record);
// The loader is about to free `block`.
void loader_freeing(void* block);

}  // namespace tinyprof::agent
