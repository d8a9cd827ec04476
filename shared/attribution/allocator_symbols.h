// Tells an allocator's symbols from the program's, in a module that has both. A name may be mangled or not.
#pragma once

#include <cstddef>
#include <string_view>

namespace tinyprof {

// The function that maps an allocator's pages is among this many innermost frames of the page operation. Before it
// may come libc's sbrk, and tcmalloc's stand-ins for that and for mmap.
inline constexpr size_t frames_to_page_mapper = 4;

// A quick test that must hold for any of those below. Most symbols of a large program fail it.
bool may_be_allocators(std::string_view symbol);

// A function through which an allocator gets pages for itself. The program's own calls of mmap never pass one.
bool is_page_mapper(std::string_view function);

bool belongs_to_allocator(std::string_view function);

// A variable, maybe thread-local, that points to free blocks, and goes on pointing to some after they have been handed
// out.
bool is_allocators_cache(std::string_view variable);

}  // namespace tinyprof
