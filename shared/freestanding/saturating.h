// Differences of unsigned numbers that do not wrap.
#pragma once

#include <cstdint>

namespace tinyprof {

// By how much `amount` is greater than `other`, or 0.
constexpr uint64_t excess(uint64_t amount, uint64_t other) { return amount > other ? amount - other : 0; }

constexpr uint64_t distance(uint64_t one, uint64_t other) { return excess(one, other) + excess(other, one); }

}  // namespace tinyprof
