// The rules of the return addresses seen so far, shared by all threads without a lock.
#pragma once

#include <atomic>
#include <cstdint>

#include "agent/arch/arch.h"
#include "agent/base/process.h"

namespace tinyprof::agent {

// An entry is one word, so it is never seen half written. Its index and its tag together determine the address.
//
//   bit 63             33 | 32  31 | 30    0
//   address bits 46 to 16 | way    | rule
class RuleCache {
 public:
  [[gnu::always_inline]] bool find(uint64_t pc, UnwindRule& rule) const {
    for (uint64_t path = 0; path < ways; ++path) {
      const uint64_t entry = entries_[home(pc) ^ path].load(std::memory_order_acquire);
      if (entry >> UnwindRule::bits == tag(pc, path) && entry != 0) [[likely]] {
        rule = UnwindRule(entry & ((1U << UnwindRule::bits) - 1));
        return true;
      }
    }
    return false;
  }

  void add(uint64_t pc, UnwindRule rule) {
    if (pc >= arch::address_limit) return;
    uint64_t path = 0;
    while (path < ways - 1 && entries_[home(pc) ^ path].load(std::memory_order_relaxed) != 0) ++path;
    entries_[home(pc) ^ path].store(tag(pc, path) << UnwindRule::bits | rule.packed(), std::memory_order_release);
  }

  void forget(Range code) {
    for (uint64_t index = 0; index < size; ++index) {
      const uint64_t entry = entries_[index].load(std::memory_order_relaxed);
      const uint64_t high = entry >> (UnwindRule::bits + 2);
      const uint64_t path = entry >> UnwindRule::bits & (ways - 1);
      if (entry != 0 && code.contains((high << 16 | ((index ^ path ^ high) & (size - 1))) - 1)) {
        entries_[index].store(0, std::memory_order_relaxed);
      }
    }
  }

  // Gives the pages back. No thread may be unwinding.
  void clear() {
    if (guarded_syscall<Syscall::discard>(entries_, sizeof entries_) != 0) forget({0, ~0ULL});
  }

 private:
  static constexpr uint64_t size = 1 << 16;
  static constexpr uint64_t ways = 4;
  static_assert(arch::address_bits - 16 + 2 + UnwindRule::bits <= 64);

  static uint64_t home(uint64_t pc) { return (pc ^ pc >> 16) & (size - 1); }
  static uint64_t tag(uint64_t pc, uint64_t path) { return pc >> 16 << 2 | path; }

  alignas(arch::page_size) std::atomic<uint64_t> entries_[size];
};

inline RuleCache rule_cache;

}  // namespace tinyprof::agent
