// Installs the detours that the runner has planned for allocators that are built into a module, and for pools. Only
// under the loader's lock, or while no other thread runs.
#pragma once

#include <link.h>

#include <span>

#include "shared/protocol/detours.h"

namespace tinyprof::agent {

// If the modules' code `has_run`, no thread may be in the bytes that the jumps replace. What came of each set is added
// to detour_sets().
void hook_built_in_allocators(std::span<const protocol::PlannedDetour> detours, bool has_run);
// For a detach. False if the system refuses by now.
bool unhook_built_in_allocators();
void forget_built_in_allocators(const link_map* unloaded);

// For a new pool or an allocator of tinyprof.h.
uint32_t take_allocator_number();

}  // namespace tinyprof::agent
