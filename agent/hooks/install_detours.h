// Puts the table of hooks into a running process, and takes it out again. Every other thread is stopped.
#pragma once

#include <cstdint>
#include <span>

namespace tinyprof::agent {

// Changes nothing yet. `resume_addresses` are sorted. Returns one that lies in code that would be overwritten, or 0.
uint64_t plan_hooks(std::span<const uint64_t> resume_addresses);
void drop_planned_hooks();

// False if pointers to the allocator that the program has saved stay unseen.
bool install_planned_hooks();

// For a preloaded agent, while there is one thread: detours an allocator that is linked into the executable, for good.
void hook_linked_allocator();

// Returns false if some hooks remain: in code that may no longer be written or, unless the loader is idle, in other
// modules' GOT entries.
bool remove_hooks(bool loader_idle);

}  // namespace tinyprof::agent
