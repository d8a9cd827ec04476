// Finds the functions of entry_points.h in an executable that has jemalloc, tcmalloc or mimalloc linked in as its
// malloc.
#pragma once

namespace tinyprof::agent {

// Adds them to found_functions(). False, with none added, unless every call of the allocator is sure to enter one of
// them: the executable must have its symbol table, and the allocator must not have been inlined at link time.
bool find_linked_entry_points();

}  // namespace tinyprof::agent
