// Puts the table of hooks into a running process, and takes it out again. Every other thread is stopped.
#pragma once

#include <cstdint>
#include <span>

#include "shared/protocol/detours.h"

namespace tinyprof::agent {

struct AttachPlan {
  std::span<const uint64_t> resume_addresses;  // Sorted.
  std::span<const protocol::MovedStart> starts;
  std::span<const protocol::PlannedDetour> detours;
};

// Changes none of the program's code yet. Returns a resume address that lies in code that would be overwritten, or 0.
uint64_t plan_hooks(const AttachPlan& plan);
void drop_planned_hooks();

// False if pointers to the allocator that the program has saved stay unseen.
bool install_planned_hooks(const AttachPlan& plan);

// Returns false if some hooks remain: in code that may no longer be written or, unless the loader is idle, in other
// modules' GOT entries.
bool remove_hooks(bool loader_idle);

}  // namespace tinyprof::agent
