// What one block of a sampled run stands for. A block of n bytes is recorded with probability 1 - exp(-n / interval).
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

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

}  // namespace tinyprof::ledger
