// The registers that unwinding follows, and the small rule that leads from one frame to its caller.
#pragma once

#include <cstdint>

namespace tinyprof::agent {

struct FrameRegisters {
  uint64_t pc;  // A return address.
  uint64_t sp;
  uint64_t bp;
};

// The frame of a hook, from __builtin_frame_address(0), which makes the compiler keep a frame pointer there.
struct HookFrame {
  uint64_t caller_bp;
  uint64_t return_address;

  [[nodiscard]] FrameRegisters caller() const {
    return {return_address, reinterpret_cast<uint64_t>(this + 1), caller_bp};
  }
};
#define TINYPROF_HOOK_FRAME() static_cast<const ::tinyprof::agent::HookFrame*>(__builtin_frame_address(0))

// How to unwind one frame, in 31 bits. The CFA is the caller's stack pointer, and the return address lies just below
// it.
//
//   bit 30        12 | 11            3 | 2    0
//   base offset / 8  | bp slot / 8     | kind
class UnwindRule {
 public:
  enum Kind : uint32_t {
    from_sp = 1,  // base = sp + offset
    from_bp,      // base = bp + offset
    realigned,    // base = *(bp - offset), and the caller's bp is *bp
    outermost,
    no_info,
    irregular,  // Needs the general unwinder.
    to_infer,   // As no_info, but the code can be read, and a rule may be inferred for each frame.
  };
  static constexpr unsigned bits = 31;
  static constexpr int64_t max_offset = ((1L << 19) - 1) * 8;
  static constexpr int64_t max_saved_bp_offset = ((1L << 9) - 1) * 8;

  UnwindRule() = default;
  constexpr explicit UnwindRule(uint32_t packed) : packed_(packed) {}
  constexpr UnwindRule(Kind kind, int64_t offset, int64_t saved_bp_offset)
      : packed_(static_cast<uint32_t>(kind | saved_bp_offset | offset << 9)) {}

  [[nodiscard]] constexpr uint32_t packed() const { return packed_; }
  [[nodiscard]] constexpr Kind kind() const { return static_cast<Kind>(packed_ & 7); }
  [[nodiscard]] constexpr uint64_t offset() const { return packed_ >> 12 << 3; }
  // How far below the base the caller's bp was saved; 0 if the frame leaves bp alone.
  [[nodiscard]] constexpr uint64_t saved_bp_offset() const { return packed_ & max_saved_bp_offset; }

 private:
  uint32_t packed_;
};

// For a function that begins with `push %rbp; mov %rsp, %rbp`.
inline constexpr UnwindRule frame_pointer_rule(UnwindRule::from_bp, 16, 16);

// DWARF's numbers.
inline constexpr unsigned bp_register = 6;
inline constexpr unsigned sp_register = 7;
inline constexpr unsigned pc_register = 16;
inline constexpr unsigned register_count = 17;

// Fills in the registers that a call preserves, as they are at this point of the function that it is inlined into.
[[gnu::always_inline]] inline void capture_registers(uint64_t (&registers)[register_count]) {
  asm volatile(
      "mov %%rbx, 24(%0); mov %%rbp, 48(%0); mov %%rsp, 56(%0); mov %%r12, 96(%0); mov %%r13, 104(%0)\n"
      "mov %%r14, 112(%0); mov %%r15, 120(%0); lea 0(%%rip), %%rax; mov %%rax, 128(%0)" ::"D"(registers)
      : "rax", "memory");
}

// Whether the call that returns here names its callee: by a rel32, or by a GOT entry.
inline bool follows_direct_call(const uint8_t* code) {
  return code[-5] == 0xe8 || (code[-6] == 0xff && code[-5] == 0x15);
}

// Whether the 7 bytes before this address end with what can be a call instruction.
inline bool follows_call(const uint8_t* code) {
  if (code[-5] == 0xe8) return true;
  for (int length = 2; length <= 7; ++length) {
    const uint8_t modrm = code[1 - length];
    if (code[-length] != 0xff || (modrm & 0x38) != 0x10) continue;
    const int mode = modrm >> 6;
    const bool has_sib = mode != 3 && (modrm & 7) == 4;
    if (has_sib && length == 2) continue;
    const bool has_no_base = mode == 0 && ((has_sib ? code[2 - length] : modrm) & 7) == 5;
    const int displacement = mode == 1 ? 1 : mode == 2 || has_no_base ? 4 : 0;
    if (length == 2 + (has_sib ? 1 : 0) + displacement) return true;
  }
  return false;
}

}  // namespace tinyprof::agent
