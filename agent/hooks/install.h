// Connects the table of hooks to the process.
#pragma once

#include <link.h>

#include "agent/providers/real_functions.h"

namespace tinyprof::agent {

// If the program has a sanitizer, lets that own the heap as it does natively. Comes before its runtime starts.
void yield_heap_to_sanitizer();

// Points the remaining references to the allocator at the hooks, and replaces libc's page operations.
void install_heap_hooks();
// The part of that for the functions of entry_points.h, once they have been found.
void install_entry_point_hooks();
// Replaces libc's exec and _exit, and the calls by which a program restricts itself.
void install_process_hooks();
// Replaces libc's opens and renames, after the above. False if the system refuses.
bool install_file_hooks();

// Waits for the collector, which opens the files of the announced modules before the program can delete them. Then
// hooks the built-in allocators and pools that it has found in one module or, with null, in all. None of their code has
// run.
void await_detours(const link_map* module);

// For a program that loads C++ or an allocator later. The library is mapped, and not yet relocated.
void library_loaded(const link_map* map);
void library_unloaded(const link_map* map);

}  // namespace tinyprof::agent
