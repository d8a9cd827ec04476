// What one block of a sampled run stands for. A block of n bytes is recorded with probability 1 - exp(-n / interval).
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "shared/base/fields.h"

namespace tinyprof::ledger {

// In blocks: 1 in an exact run, whose `sample_bytes` is 0.
inline double sample_weight(uint64_t len, uint64_t sample_bytes) {
  if (sample_bytes == 0 || len == 0) return 1;
  return -1 / std::expm1(-static_cast<double>(len) / static_cast<double>(sample_bytes));
}

inline uint64_t weighted_bytes(uint64_t len, uint64_t sample_bytes) {
  const double weight = sample_weight(len, sample_bytes);
  if (weight == 1) return len;
  return static_cast<uint64_t>(std::min(std::round(weight * static_cast<double>(len)), 0x1p63));
}

struct Amount {
  uint64_t bytes = 0;
  uint64_t blocks = 0;

  void operator+=(Amount other) {
    bytes += other.bytes;
    blocks += other.blocks;
  }
  void operator-=(Amount other) {
    bytes -= other.bytes;
    blocks -= other.blocks;
  }
  bool operator==(const Amount&) const = default;
  TINYPROF_FIELDS(bytes, blocks);
};

// A pseudo-random number for a block, on which the runner and the analyzer agree. It is SplitMix64's mixer.
constexpr uint64_t hash_of_block(uint64_t allocation_id) {
  uint64_t hash = allocation_id * 0x9e3779b97f4a7c15;
  hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9;
  hash = (hash ^ hash >> 27) * 0x94d049bb133111eb;
  return hash ^ hash >> 31;
}

// The count is rounded up or down at random, so that it is unbiased and yet whole, and sums agree in any grouping.
inline Amount weigh(uint64_t allocation_id, uint64_t len, uint64_t sample_bytes) {
  if (sample_bytes == 0) return {len, 1};
  const double dither = static_cast<double>(hash_of_block(allocation_id) >> 32) * 0x1p-32;
  return {weighted_bytes(len, sample_bytes), static_cast<uint64_t>(sample_weight(len, sample_bytes) + dither)};
}

}  // namespace tinyprof::ledger
