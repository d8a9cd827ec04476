// What the agent and the runner both need to know of x86-64.
#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <sys/syscall.h>

#include <cstdint>

namespace tinyprof::arch {

// A system call that bypasses libc: it leaves errno alone, is no cancellation point and meets no hook.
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

// Starts to load a cache line. GCC drops calls of a function that does nothing but __builtin_prefetch.
[[gnu::always_inline]] inline void prefetch(const void* address) { asm volatile("prefetcht0 (%0)" ::"r"(address)); }
// The same for one that is about to be written, and that another core may have read.
[[gnu::always_inline]] inline void prefetch_for_write(const void* address) {
  asm volatile("prefetchw (%0)" ::"r"(address));
}

inline constexpr char processor_name[] = "x86-64";
inline constexpr uint32_t seccomp_architecture = AUDIT_ARCH_X86_64;
inline constexpr uint16_t elf_machine = EM_X86_64;

// The relocations that fill in a GOT entry, and the one that stores an address in data.
constexpr bool is_got_relocation(uint64_t type) { return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT; }
inline constexpr uint64_t pointer_relocation = R_X86_64_64;

// The kernel gives a process no address above the first limit unless it asks, and never one above the second.
inline constexpr unsigned address_bits = 47;
inline constexpr uint64_t address_limit = 1ULL << address_bits;
inline constexpr uint64_t widest_address_limit = 1ULL << 56;

inline constexpr uint64_t huge_page_size = 2 << 20;

inline constexpr uint64_t page_size = 4096;
constexpr uint64_t page_floor(uint64_t value) { return value & ~(page_size - 1); }
constexpr uint64_t page_ceil(uint64_t value) { return page_floor(value + page_size - 1); }

}  // namespace tinyprof::arch
