// System calls that bypass libc: they leave errno alone, are no cancellation points and meet no hook.
#pragma once

#include <linux/audit.h>
#include <sys/syscall.h>

#include <cstdint>

namespace tinyprof::channel {

inline long syscall6(long number, long a, long b, long c, long d, long e, long f) {
  register long r10 asm("r10") = d;
  register long r8 asm("r8") = e;
  register long r9 asm("r9") = f;
  long result = number;
  asm volatile("syscall" : "+a"(result) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
  return result;
}

// Gives the kernel's result: minus the error number on failure.
template <class... Arguments>
long raw_syscall(long number, Arguments... arguments) {
  const long values[6] = {(long)arguments...};
  return syscall6(number, values[0], values[1], values[2], values[3], values[4], values[5]);
}

constexpr bool failed(long result) { return static_cast<unsigned long>(result) > -4096UL; }

// For a loop that waits without a system call.
inline void relax() { __builtin_ia32_pause(); }

inline constexpr uint32_t seccomp_architecture = AUDIT_ARCH_X86_64;

inline constexpr uint64_t page_size = 4096;
constexpr uint64_t page_floor(uint64_t value) { return value & ~(page_size - 1); }
constexpr uint64_t page_ceil(uint64_t value) { return page_floor(value + page_size - 1); }

}  // namespace tinyprof::channel
