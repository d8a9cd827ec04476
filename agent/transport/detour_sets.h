// The sets of detours that the runner has planned for this process: asking for them, and telling what came of them.
// Changed only under the loader's lock, or while no other thread runs.
#pragma once

#include <link.h>

#include <cstdint>
#include <span>

#include "agent/base/process.h"
#include "shared/protocol/detours.h"

namespace tinyprof::agent {

struct DetourSet {
  const link_map* module;  // Null if this element is unused.
  Range extent;            // The module's.
  protocol::DetourSetMessage message;
};

// The elements in use, with perhaps some unused ones among them.
std::span<DetourSet> detour_sets();
// Null if there is no room.
DetourSet* add_detour_set();

// Waits for the collector, for a bounded time. The answer is valid until the writer's next record.
std::span<const protocol::PlannedDetour> ask_for_detours(ThreadWriter& writer, uint64_t module_bias);
// Tells the collector of the sets of one module or, with null, of all.
void announce_detour_sets(ThreadWriter& writer, const link_map* module);

}  // namespace tinyprof::agent
