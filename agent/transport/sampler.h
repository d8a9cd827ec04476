// Poisson sampling by bytes: a block of n bytes is chosen with probability 1 - exp(-n / interval).
#pragma once

#include <atomic>
#include <cstdint>

#include "agent/base/process.h"

namespace tinyprof::agent {

// Draws the distance to the next sampled byte. False if this was the thread's first draw and `size` falls short of it.
bool draw_next_sample(uint64_t size);

// Counts the block's bytes, unless they reach the next sample.
[[gnu::always_inline]] inline bool falls_short_of_sample(uint64_t size) {
  if (size >= static_cast<uint64_t>(self.bytes_to_sample)) return false;
  self.bytes_to_sample -= static_cast<int64_t>(size);
  return true;
}

inline bool is_sampled(uint64_t size) { return !falls_short_of_sample(size) && draw_next_sample(size); }

// The addresses of the sampled blocks that are live. No lock: an address is added and removed by the block's owner.
class SampledBlocks {
 public:
  void add(uint64_t address);
  // Removes the address. True if it was there, or may have been: the collector drops the frees that it cannot match.
  bool take(uint64_t address);
  [[gnu::always_inline]] bool may_have(uint64_t address) const {
    return counts_[bucket_of(address)].load(std::memory_order_relaxed) != 0;
  }
  void clear();

 private:
  static constexpr unsigned bucket_bits = 15;
  static constexpr uint8_t overflowed = 0x80;

  // The counts of blocks in the same KiB share a cache line, as a program frees neighbours together.
  static uint64_t bucket_of(uint64_t address) {
    return ((address >> 10) * 0x9e3779b97f4a7c15 >> (64 - bucket_bits)) ^ (address >> 4 & 63);
  }

  alignas(arch::page_size) std::atomic<uint8_t> counts_[1 << bucket_bits];
  std::atomic<uint64_t> buckets_[1 << bucket_bits][8];
};
extern SampledBlocks sampled_blocks;

// For a new image: a child must not repeat its parent's draws, and its parent's blocks are not its own.
void restart_sampling();

}  // namespace tinyprof::agent
