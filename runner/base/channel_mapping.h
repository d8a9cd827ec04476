// Tells the channel, the memory that holds the rings, from a process's other mappings.
#pragma once

#include <optional>

#include "shared/proc/memory.h"

namespace tinyprof::runner {

// A memfd is known by its name, but a System V segment only by its id. A runner has one channel at a time.
void set_channel_segment(std::optional<int> id);

// Whether the mapping is a part of the channel. Safe from any thread.
bool is_channel(const proc::Mapping& mapping);

}  // namespace tinyprof::runner
