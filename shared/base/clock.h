// The clock of a recording.
#pragma once

#include <chrono>
#include <cstdint>

namespace tinyprof {

using Duration = std::chrono::nanoseconds;

// CLOCK_MONOTONIC, in nanoseconds.
inline uint64_t monotonic_ns() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

}  // namespace tinyprof
