#include "agent/transport/sampler.h"

#include <bit>

#include "agent/transport/connection.h"

namespace tinyprof::agent {

SampledBlocks sampled_blocks;

namespace {

std::atomic<uint64_t> next_seed{0};

uint64_t split_mix(uint64_t& state) {
  uint64_t value = state += 0x9e3779b97f4a7c15;
  value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
  value = (value ^ value >> 27) * 0x94d049bb133111eb;
  return value ^ value >> 31;
}

// -ln(u) for a uniform u, with 32 bits after the point. Floating point would change the program's exception flags.
uint64_t exponential(uint64_t random) {
  constexpr uint64_t ln_2 = 0xb17217f8;
  const unsigned zeros = std::countl_zero(random | 1);
  uint64_t mantissa = (random | 1) << zeros;  // From 1 to 2, with 63 bits after the point.
  uint64_t fraction = 0;                      // Its logarithm to base 2: each squaring gives one bit.
  for (uint64_t bit = 1ULL << 31; bit != 0; bit >>= 1) {
    const auto square = static_cast<unsigned __int128>(mantissa) * mantissa;
    const bool carried = square >> 127 != 0;
    mantissa = static_cast<uint64_t>(square >> (carried ? 64 : 63));
    fraction |= carried ? bit : 0;
  }
  return static_cast<uint64_t>(static_cast<unsigned __int128>((uint64_t{zeros + 1} << 32) - fraction) * ln_2 >> 32);
}

void draw() {
  const auto distance = static_cast<unsigned __int128>(exponential(split_mix(self.random)));
  self.bytes_to_sample = static_cast<int64_t>(distance * connection.settings.sample_bytes >> 32) + 1;
}

}  // namespace

bool draw_next_sample(uint64_t size) {
  if (self.random == 0) {
    uint64_t seed = next_seed++;
    self.random = split_mix(seed) | 1;
    draw();
    if (falls_short_of_sample(size)) return false;
  }
  draw();
  return true;
}

void restart_sampling() {
  if (connection.settings.sample_bytes == 0) return;
  next_seed.store(connection.settings.sample_seed + (uint64_t{connection.control->images.load()} << 32));
  self.random = 0;
  self.bytes_to_sample = 0;
  sampled_blocks.clear();
}

void SampledBlocks::add(uint64_t address) {
  const uint64_t bucket = bucket_of(address);
  for (std::atomic<uint64_t>& slot : buckets_[bucket]) {
    uint64_t empty = 0;
    if (slot.compare_exchange_strong(empty, address)) {
      ++counts_[bucket];
      return;
    }
  }
  counts_[bucket] |= overflowed;
}

bool SampledBlocks::take(uint64_t address) {
  const uint64_t bucket = bucket_of(address);
  for (std::atomic<uint64_t>& slot : buckets_[bucket]) {
    if (slot.load(std::memory_order_relaxed) == address) {
      slot.store(0);
      --counts_[bucket];
      return true;
    }
  }
  return (counts_[bucket].load() & overflowed) != 0;
}

void SampledBlocks::clear() {
  if (guarded_syscall<Syscall::discard>(this, sizeof *this) == 0) return;
  for (uint64_t bucket = 0; bucket < std::size(counts_); ++bucket) {
    if (counts_[bucket].load() == 0) continue;
    counts_[bucket].store(0);
    for (std::atomic<uint64_t>& slot : buckets_[bucket]) slot.store(0);
  }
}

}  // namespace tinyprof::agent
