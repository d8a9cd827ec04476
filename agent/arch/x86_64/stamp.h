// Stamps: the logical times that order the records of a process's threads. This is the only place that knows how they
// are made.
#pragma once

#include <atomic>
#include <cstdint>

namespace tinyprof::agent {

class StampSource {
 public:
  [[gnu::always_inline]] uint64_t next() {
    if (method_.load(std::memory_order_relaxed) == Method::own_counter) [[likely]] {
      // One instruction, so a signal handler cannot split it, and no bus lock.
      uint64_t stamp = 1;
      asm volatile("xaddq %0, %1" : "+r"(stamp), "+m"(counter_)::"memory");
      return stamp;
    }
    if (method_.load(std::memory_order_relaxed) == Method::shared_counter) {
      return __atomic_fetch_add(&counter_, 1, __ATOMIC_SEQ_CST);
    }
    return cycles();
  }

  // 0 if the time stamp counter may not be read.
  [[nodiscard]] uint64_t cycles_or_zero() const { return tsc_forbidden_ ? 0 : __builtin_ia32_rdtsc(); }

  void restart() {
    counter_ = 1;
    method_.store(tsc_forbidden_ ? Method::shared_counter : Method::own_counter);
  }

  // Before a second thread takes its first stamp. Cycles since boot exceed any count of calls, so stamps keep rising.
  void share(bool synchronized_tsc) {
    Method expected = Method::own_counter;
    method_.compare_exchange_strong(expected, synchronized_tsc ? Method::cycles : Method::shared_counter);
  }

  // Before a thread turns the time stamp counter off for itself and its children.
  void stop_using_tsc() {
    tsc_forbidden_ = true;
    share(false);
    if (method_.load() != Method::cycles) return;
    // Minutes ahead, so that it is also beyond the stamps that other threads are about to take.
    constexpr uint64_t lead = 1ULL << 40;
    uint64_t old = __atomic_load_n(&counter_, __ATOMIC_SEQ_CST);
    if (old < lead)
      __atomic_compare_exchange_n(&counter_, &old, cycles() + lead, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    method_.store(Method::shared_counter);
  }

 private:
  enum class Method : uint8_t { own_counter, shared_counter, cycles };

  // Unlike rdtsc, this waits for earlier loads, such as that of a pointer which another thread has just allocated.
  [[gnu::always_inline]] static uint64_t cycles() {
    uint32_t low = 0;
    uint32_t high = 0;
    asm volatile("rdtscp" : "=a"(low), "=d"(high)::"rcx", "memory");
    return uint64_t{high} << 32 | low;
  }

  alignas(64) std::atomic<Method> method_{Method::own_counter};
  bool tsc_forbidden_ = false;
  alignas(64) uint64_t counter_ = 1;
};

inline constinit StampSource stamps;

}  // namespace tinyprof::agent
