#include "agent/arch/x86_64/code_patterns.h"

#include <initializer_list>

namespace tinyprof::agent {
namespace {

// Steps over the bytes if the code begins with them.
[[gnu::always_inline]] inline bool skip(const uint8_t*& code, std::initializer_list<uint8_t> bytes) {
  const uint8_t* at = code;
  for (const uint8_t byte : bytes) {
    if (*at++ != byte) return false;
  }
  code = at;
  return true;
}

template <class Value>
int64_t take_immediate(const uint8_t*& code) {
  Value value;
  __builtin_memcpy(&value, code, sizeof value);
  code += sizeof value;
  return value;
}

// `add $N, %rsp` or `sub $N, %rsp`, by the ModRM byte. Gives N, or 0.
int64_t take_stack_adjustment(const uint8_t*& code, uint8_t modrm) {
  if (skip(code, {0x48, 0x83, modrm})) return take_immediate<int8_t>(code);
  return skip(code, {0x48, 0x81, modrm}) ? take_immediate<int32_t>(code) : 0;
}

constexpr uint8_t add_to_sp = 0xc4;
constexpr uint8_t subtract_from_sp = 0xec;
constexpr uint8_t pop_ax = 0x58;
constexpr uint8_t pop_sp = 0x5c;
constexpr uint8_t pop_bp = 0x5d;

bool is_pop(uint8_t opcode) { return (opcode & ~7) == pop_ax; }

}  // namespace

bool is_return_point(const CodeWindow& code) {
  // The interpreter pushes its return addresses and jumps. It resumes by loading sp from its frame: with
  // `mov -16(%rbp), %rsp`, or from Java 21 with `mov -16(%rbp), %rcx; lea (%rbp,%rcx,8), %rsp`.
  const uint8_t* at = code.at_return();
  return follows_call(at) || skip(at, {0x48, 0x8b, 0x65, 0xf0}) ||
         skip(at, {0x48, 0x8b, 0x4d, 0xf0, 0x48, 0x8d, 0x64, 0xcd, 0x00});
}

uint64_t direct_call_target(const CodeWindow& code, uint64_t return_address) {
  const uint8_t* at = code.at_return() - 5;
  return skip(at, {0xe8}) ? return_address + take_immediate<int32_t>(at) : 0;
}

UnwindRule rule_from_epilogue(const CodeWindow& code) {
  constexpr int64_t longest_instruction = 7;
  const uint8_t* at = code.at_return();
  // `leave`, or `mov %rbp, %rsp; pop %rbp` in either encoding: bp is this frame's own.
  if (skip(at, {0xc9, 0xc3}) || skip(at, {0x48, 0x89, 0xec, pop_bp}) || skip(at, {0x48, 0x8b, 0xe5, pop_bp}))
    return frame_pointer_rule;

  int64_t popped = 0;
  int64_t bp_slot = -1;
  while (code.at_return() + CodeWindow::after - at >= longest_instruction) {
    if (skip(at, {0xc3})) {
      const int64_t cfa = popped + 8;
      const int64_t saved_bp = bp_slot < 0 ? 0 : cfa - bp_slot;
      if (cfa > UnwindRule::max_offset || saved_bp > UnwindRule::max_saved_bp_offset) break;
      return {UnwindRule::from_sp, cfa, saved_bp};
    }
    if (is_pop(at[0]) && at[0] != pop_sp) {
      if (*at++ == pop_bp) bp_slot = popped;
      popped += 8;
    } else if (at[0] == 0x41 && is_pop(at[1])) {  // r8 to r15.
      at += 2;
      popped += 8;
    } else if (const int64_t bytes = take_stack_adjustment(at, add_to_sp); bytes > 0 && bytes % 8 == 0) {
      popped += bytes;
    } else {
      break;
    }
  }
  return UnwindRule(UnwindRule::no_info);
}

Prologue prologue_at(const uint8_t* code) {
  if (!skip(code, {0x55})) return {};  // push %rbp
  if (skip(code, {0x48, 0x89, 0xe5}) || skip(code, {0x48, 0x8b, 0xec})) return {Prologue::sets_bp, 0};
  const int64_t bytes = take_stack_adjustment(code, subtract_from_sp);
  return bytes > 0 ? Prologue{Prologue::only_saves_bp, static_cast<uint64_t>(bytes)} : Prologue{};
}

// Looks for `mov G(%rsp), %rdi; mov 8(%rdi), %rsi; sub D(%rsp), %rsi`. The slots differ between versions of Go.
// Position-independent code first loads the offset of its thread-local storage.
bool returns_to_goroutine(const CodeWindow& code, GoroutineSlots& slots) {
  for (const int tls_load_bytes : {0, 7}) {
    const uint8_t* at = code.at_return() + tls_load_bytes;
    if (!skip(at, {0x48, 0x8b, 0x7c, 0x24})) continue;
    slots = {*at++, 0};
    if (!skip(at, {0x48, 0x8b, 0x77, 0x08, 0x48, 0x2b})) continue;
    if (skip(at, {0x34, 0x24})) return true;
    if (!skip(at, {0x74, 0x24})) continue;
    slots.depth = *at;
    return true;
  }
  return false;
}

}  // namespace tinyprof::agent
