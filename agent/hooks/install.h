// Connects the table of hooks to the process.
#pragma once

#include <link.h>

namespace tinyprof::agent {

// Finds what each hook forwards to, and what keeps the heap from being seen.
void find_real_functions();

// Leads the remaining references to the allocator into the hooks, and replaces libc's page operations.
void install_heap_hooks();
// Replaces libc's exec and _exit.
void install_process_hooks();
// Replaces libc's opens and renames, after the above. False if the system refuses.
bool install_file_hooks();

// For a C program that loads C++ later. The library is mapped, and not yet relocated.
void library_loaded(const link_map* map);
void library_unloaded(const link_map* map);

}  // namespace tinyprof::agent
