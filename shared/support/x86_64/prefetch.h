// Starts to bring a cache line in.
#pragma once

namespace tinyprof {

// GCC takes a function whose only effect is __builtin_prefetch for one with no effect, and drops the calls to it.
[[gnu::always_inline]] inline void prefetch(const void* address) { asm volatile("prefetcht0 (%0)" ::"r"(address)); }

}  // namespace tinyprof
