// What the instructions around a return address say of its frame, for code that has no unwind information.
#pragma once

#include <cstdint>

#include "agent/arch/x86_64/frame.h"

namespace tinyprof::agent {

// A copy of the code around a return address. Bytes that could not be read are 0.
struct CodeWindow {
  static constexpr uint64_t before = 8;
  static constexpr uint64_t after = 32;
  uint8_t bytes[before + after];

  [[nodiscard]] const uint8_t* at_return() const { return bytes + before; }
};

// Whether a callee can return here: it follows a call, or is where HotSpot's interpreter resumes.
bool is_return_point(const CodeWindow& code);

// Where the call before `return_address` leads, or 0 if it is not a direct one.
uint64_t direct_call_target(const CodeWindow& code, uint64_t return_address);

// The exact rule, where nothing but an epilogue follows the call, as in a trampoline. Otherwise UnwindRule::no_info.
UnwindRule rule_from_epilogue(const CodeWindow& code);

// A function's first instructions.
struct Prologue {
  static constexpr uint64_t max_bytes = 8;
  enum Kind : uint8_t { none, sets_bp, only_saves_bp };
  Kind kind;
  uint64_t local_bytes;  // For only_saves_bp: from the stack pointer up to the saved bp.
};
Prologue prologue_at(const uint8_t* code);

// Go's asmcgocall has left the goroutine's stack for the thread's. It keeps the way back at these offsets from sp.
struct GoroutineSlots {
  uint64_t goroutine;  // Points to the stack's two bounds.
  uint64_t depth;      // The upper bound less the goroutine's stack pointer.
};
bool returns_to_goroutine(const CodeWindow& code, GoroutineSlots& slots);

}  // namespace tinyprof::agent
