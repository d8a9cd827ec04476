// Works out what a seccomp filter does to a system call, by running its BPF program as the kernel would.
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "shared/syscalls/agent_syscalls.h"

namespace tinyprof::syscalls {

// From the mildest to the worst.
enum class FilterOutcome : uint8_t {
  allows,
  fails,  // With an error number, or as a tracer or a supervisor decides.
  kills,  // Or sends SIGSYS.
};

// An argument that varies is an unknown value, as is the instruction pointer. Where a jump depends on one, both
// branches are followed, and the worse outcome counts.
class FilterEvaluator {
 public:
  // The kernel has accepted the program, so its jumps and memory cells are in range.
  FilterEvaluator(std::span<const sock_filter> program, const SyscallShape& call) : program_(program), call_(call) {}

  FilterOutcome outcome() { return run(0, {}, 0); }

 private:
  static constexpr unsigned max_forks = 12;  // On one path. Each takes a stack frame.
  static constexpr unsigned max_steps = 1 << 16;
  static constexpr unsigned a = BPF_MEMWORDS;
  static constexpr unsigned x = a + 1;

  struct Word {
    uint32_t value = 0;
    bool unknown = false;
  };

  // The memory cells, then the registers A and X.
  struct State {
    uint32_t values[x + 1] = {};
    uint32_t unknown = 0;

    [[nodiscard]] Word get(unsigned index) const { return {values[index], (unknown >> index & 1) != 0}; }
    void set(unsigned index, Word word) {
      values[index] = word.value;
      unknown = (unknown & ~(1U << index)) | uint32_t{word.unknown} << index;
    }
  };

  [[nodiscard]] Word load(const sock_filter& instruction, const State& state) const {
    const uint32_t k = instruction.k;
    if (BPF_MODE(instruction.code) == BPF_MEM) return state.get(k % BPF_MEMWORDS);
    if (BPF_MODE(instruction.code) == BPF_LEN) return {sizeof(seccomp_data)};
    if (BPF_MODE(instruction.code) != BPF_ABS) return {k};
    if (k == offsetof(seccomp_data, nr)) return {static_cast<uint32_t>(call_.number)};
    if (k == offsetof(seccomp_data, arch)) return {arch::seccomp_architecture};
    if (k < offsetof(seccomp_data, args) || k >= sizeof(seccomp_data)) return {0, true};
    const uint64_t argument = call_.arguments[(k - offsetof(seccomp_data, args)) / sizeof(uint64_t)];
    return {static_cast<uint32_t>(argument >> k % sizeof(uint64_t) * 8), argument == varies};
  }

  static uint32_t calculate(uint16_t operation, uint32_t left, uint32_t right) {
    switch (operation) {
      case BPF_ADD: return left + right;
      case BPF_SUB: return left - right;
      case BPF_MUL: return left * right;
      case BPF_DIV: return left / right;
      case BPF_OR: return left | right;
      case BPF_AND: return left & right;
      case BPF_XOR: return left ^ right;
      case BPF_LSH: return left << (right & 31);
      case BPF_RSH: return left >> (right & 31);
      default: return -left;
    }
  }

  static bool compare(uint16_t operation, uint32_t left, uint32_t right) {
    switch (operation) {
      case BPF_JEQ: return left == right;
      case BPF_JGT: return left > right;
      case BPF_JGE: return left >= right;
      default: return (left & right) != 0;
    }
  }

  static FilterOutcome outcome_of(Word action) {
    if (action.unknown) return FilterOutcome::kills;
    switch (action.value & SECCOMP_RET_ACTION_FULL) {
      case SECCOMP_RET_ALLOW:
      case SECCOMP_RET_LOG: return FilterOutcome::allows;
      case SECCOMP_RET_ERRNO:
      case SECCOMP_RET_TRACE:
      case SECCOMP_RET_USER_NOTIF: return FilterOutcome::fails;
      default: return FilterOutcome::kills;
    }
  }

  FilterOutcome run(size_t next, State state, unsigned forks) {
    FilterOutcome worst = FilterOutcome::allows;
    while (next < program_.size() && forks <= max_forks && ++steps_ < max_steps) {
      const sock_filter& instruction = program_[next++];
      const auto [code, if_true, if_false, k] = instruction;
      const Word left = state.get(a);
      const Word right = BPF_SRC(code) == BPF_X ? state.get(x) : Word{k};
      switch (BPF_CLASS(code)) {
        case BPF_LD: state.set(a, load(instruction, state)); break;
        case BPF_LDX: state.set(x, load(instruction, state)); break;
        case BPF_ST: state.set(k % BPF_MEMWORDS, left); break;
        case BPF_STX: state.set(k % BPF_MEMWORDS, state.get(x)); break;
        case BPF_ALU:
          if (BPF_OP(code) == BPF_DIV && (right.unknown || right.value == 0)) return FilterOutcome::kills;
          state.set(a, {calculate(BPF_OP(code), left.value, right.value), left.unknown || right.unknown});
          break;
        case BPF_JMP:
          if (BPF_OP(code) == BPF_JA) {
            next += k;
          } else if (!left.unknown && !right.unknown) {
            next += compare(BPF_OP(code), left.value, right.value) ? if_true : if_false;
          } else {
            worst = std::max(worst, run(next + if_true, state, forks + 1));
            next += if_false;
          }
          break;
        case BPF_RET: return std::max(worst, outcome_of(BPF_RVAL(code) == BPF_A ? left : Word{k}));
        default: BPF_MISCOP(code) == BPF_TAX ? state.set(x, left) : state.set(a, state.get(x));
      }
    }
    return FilterOutcome::kills;
  }

  std::span<const sock_filter> program_;
  const SyscallShape& call_;
  unsigned steps_ = 0;
};

// The agent's calls that this filter may not let through.
inline SyscallSet calls_forbidden_by(std::span<const sock_filter> program) {
  return calls_where(
      [&](const SyscallShape& call) { return FilterEvaluator(program, call).outcome() != FilterOutcome::allows; });
}

}  // namespace tinyprof::syscalls
