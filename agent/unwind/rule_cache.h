// The rules of the return addresses seen so far, shared by all threads without a lock.
#pragma once

#include <atomic>
#include <cstdint>

#include "agent/process.h"
#include "agent/x86_64/frame.h"

namespace tinyprof::agent {

// An entry is one word, so it is never seen half written. Its place and its tag together give the address back.
//
//   bit 63             33 | 32  31 | 30    0
//   address bits 46 to 16 | way    | rule
class RuleCache {
 public:
  [[gnu::always_inline]] bool find(uint64_t pc, Rule& rule) const {
    for (uint64_t way = 0; way < ways; ++way) {
      const uint64_t entry = entries_[home(pc) ^ way].load(std::memory_order_acquire);
      if (entry >> Rule::bits == tag(pc, way) && entry != 0) [[likely]] {
        rule = Rule(entry & ((1U << Rule::bits) - 1));
        return true;
      }
    }
    return false;
  }

  void add(uint64_t pc, Rule rule) {
    if (pc >> 47 != 0) return;
    uint64_t way = 0;
    while (way < ways - 1 && entries_[home(pc) ^ way].load(std::memory_order_relaxed) != 0) ++way;
    entries_[home(pc) ^ way].store(tag(pc, way) << Rule::bits | rule.packed(), std::memory_order_release);
  }

  void forget(Range code) {
    for (uint64_t index = 0; index < size; ++index) {
      const uint64_t entry = entries_[index].load(std::memory_order_relaxed);
      const uint64_t high = entry >> (Rule::bits + 2);
      const uint64_t way = entry >> Rule::bits & (ways - 1);
      if (entry != 0 && code.contains((high << 16 | ((index ^ way ^ high) & (size - 1))) - 1)) {
        entries_[index].store(0, std::memory_order_relaxed);
      }
    }
  }

  // Gives the pages back. No thread may be unwinding.
  void clear() {
    if (own<OwnCall::discard>(entries_, sizeof entries_) != 0) forget({0, ~0ULL});
  }

 private:
  static constexpr uint64_t size = 1 << 16;
  static constexpr uint64_t ways = 4;

  static uint64_t home(uint64_t pc) { return (pc ^ pc >> 16) & (size - 1); }
  static uint64_t tag(uint64_t pc, uint64_t way) { return pc >> 16 << 2 | way; }

  alignas(channel::page_size) std::atomic<uint64_t> entries_[size];
};

inline RuleCache rule_cache;

}  // namespace tinyprof::agent
