#include "agent/arch/x86_64/trampoline.h"

#include <algorithm>
#include <cstring>

namespace tinyprof::agent {
namespace {

constexpr uint8_t two_byte_opcode = 0x0f;
constexpr uint8_t jump_near = 0xe9;
constexpr uint8_t call_near = 0xe8;
constexpr uint8_t indirect = 0xff;  // A call or a jump, by the next byte. These two read their target relative to rip.
constexpr uint8_t call_relative = 0x15;
constexpr uint8_t jump_relative = 0x25;
constexpr uint8_t jump_short = 0xeb;
constexpr uint8_t branch_short = 0x70;  // These two have the condition in their low four bits.
constexpr uint8_t branch_near = 0x80;

struct Instruction {
  unsigned size = 0;      // 0: unknown, or a call.
  unsigned rel32_at = 0;  // The offset of its rel32 or RIP-relative displacement; 0 if it has none.
  bool has_rel8 = false;  // A jump with a rel8.
  bool leaves = false;    // The next instruction is not reached from here.
};

// `at` is the place of the ModRM byte.
Instruction with_operand(const uint8_t* code, unsigned at, unsigned immediate) {
  const unsigned mode = code[at] >> 6;
  const unsigned base = code[at++] & 7;
  if (mode == 0 && base == 5) return {at + 4 + immediate, at};
  unsigned displacement = mode == 1 ? 1 : mode == 2 ? 4 : 0;
  if (mode != 3 && base == 4 && (code[at++] & 7) == 5 && mode == 0) displacement = 4;
  return {at + displacement + immediate};
}

Instruction decode_two_byte(const uint8_t* code, unsigned at) {
  const uint8_t opcode = code[at++];
  if ((opcode & 0xf0) == branch_near) return {at + 4, at};
  if ((opcode & 0xf0) == 0x40) return with_operand(code, at, 0);  // cmov
  switch (opcode) {
    case 0x1f:  // nop
    case 0xaf:  // imul
    case 0xb6:  // movzx
    case 0xb7:
    case 0xbe:  // movsx
    case 0xbf: return with_operand(code, at, 0);
    default: return {};
  }
}

Instruction decode(const uint8_t* code) {
  constexpr uint8_t thread_segment = 0x64;
  unsigned at = code[0] == thread_segment ? 1 : 0;
  const bool has_rex = (code[at] & 0xf0) == 0x40;
  const bool wide = has_rex && (code[at] & 8) != 0;
  at += has_rex ? 1 : 0;
  const uint8_t opcode = code[at++];
  const unsigned extension = code[at] >> 3 & 7;

  if (opcode == two_byte_opcode) return decode_two_byte(code, at);
  if (opcode < 0x40 && (opcode & 7) < 4) return with_operand(code, at, 0);  // add, or, and, sub, xor, cmp
  if (opcode < 0x40 && (opcode & 7) == 5) return {at + 4};                  // The same, of rax and a constant.
  if ((opcode & 0xf8) == 0x50 || opcode == 0x90) return {at};               // push, nop
  if (opcode >= 0x84 && opcode <= 0x8b) return with_operand(code, at, 0);   // test, xchg, mov
  if ((opcode & 0xf8) == 0xb8) return {at + (wide ? 8 : 4)};                // mov of a constant
  if ((opcode & 0xf0) == branch_short || opcode == jump_short) {
    return at == 1 ? Instruction{2, 0, true, opcode == jump_short} : Instruction{};
  }
  switch (opcode) {
    case 0x63:  // movslq
    case 0x8d:  // lea
      return with_operand(code, at, 0);
    case 0x80:
    case 0x83:
    case 0xc1: return with_operand(code, at, 1);
    case 0x81: return with_operand(code, at, 4);
    case 0xc7: return extension == 0 ? with_operand(code, at, 4) : Instruction{};  // mov of a constant
    case 0xf6: return with_operand(code, at, extension < 2 ? 1 : 0);               // test; not, neg, mul, div
    case 0xf7: return with_operand(code, at, extension < 2 ? 4 : 0);
    case jump_near: return {at + 4, at, false, true};
    case indirect: return code[at] == jump_relative ? Instruction{at + 5, at + 1, false, true} : Instruction{};
    default: return {};
  }
}

// 0 if it is none. A linker pads a call that it has made direct with a prefix.
unsigned size_of_call(const uint8_t* code) {
  constexpr uint8_t padding = 0x67;
  if (code[0] == call_near) return 5;
  return (code[0] == padding && code[1] == call_near) || (code[0] == indirect && code[1] == call_relative) ? 6 : 0;
}

int32_t rel32_in(const uint8_t* bytes) {
  int32_t rel32 = 0;
  memcpy(&rel32, bytes, sizeof rel32);
  return rel32;
}

// The offset that a jump at this offset leads to. Negative if there is none.
int64_t jump_target(std::span<const uint8_t> code, int64_t at) {
  const int64_t left = std::ssize(code) - at;
  if (left < 2) return -1;
  if (code[at] == jump_short || (code[at] & 0xf0) == branch_short) return at + 2 + static_cast<int8_t>(code[at + 1]);
  const bool branches = code[at] == two_byte_opcode && (code[at + 1] & 0xf0) == branch_near;
  const int64_t size = branches ? 6 : 5;
  if ((!branches && code[at] != jump_near) || left < size) return -1;
  return at + size + rel32_in(&code[at + size - 4]);
}

// Whether a jump leads to one of the instructions that will be overwritten; to the first, it would look like a new
// call. From the first unknown instruction on, every byte is read as if one began there, which errs on the safe side.
bool jumps_into_start(std::span<const uint8_t> code) {
  unsigned starts = 0;  // A bit for each offset.
  for (unsigned at = 0; at < near_jump_size; at += std::max(1U, decode(&code[at]).size)) starts |= 1U << at;
  bool in_step = true;
  for (size_t at = 0; at + 2 <= code.size();) {
    const auto target = static_cast<uint64_t>(jump_target(code, static_cast<int64_t>(at)));
    if (target < near_jump_size && (starts >> target & 1) != 0) return true;
    const unsigned size = in_step ? decode(&code[at]).size : 0;
    in_step = size != 0;
    at += in_step ? size : 1;
  }
  return false;
}

class Assembler {
 public:
  Assembler(uint8_t* buffer, uint64_t address) : at_(buffer), bias_(address - reinterpret_cast<uint64_t>(buffer)) {}

  // `rel32_at` is the offset of a rel32 that must be adjusted to reach `target`, or 0.
  void add(const uint8_t* bytes, unsigned size, unsigned rel32_at, uint64_t target) {
    memcpy(at_, bytes, size);
    if (rel32_at != 0) {
      const auto rel32 = static_cast<int64_t>(target - (reinterpret_cast<uint64_t>(at_) + bias_ + size));
      in_reach_ &= rel32 == static_cast<int32_t>(rel32);
      memcpy(at_ + rel32_at, &rel32, sizeof(int32_t));
    }
    at_ += size;
  }
  void jump(uint64_t target) {
    const uint8_t bytes[near_jump_size] = {jump_near};
    add(bytes, sizeof bytes, 1, target);
  }
  void branch(uint8_t condition, uint64_t target) {
    const uint8_t bytes[6] = {two_byte_opcode, static_cast<uint8_t>(branch_near | condition)};
    add(bytes, sizeof bytes, 2, target);
  }
  // The callee returns to the end of the original, which has unwind information.
  void call_in_place_of(std::span<const uint8_t> call) {
    const auto end = reinterpret_cast<uint64_t>(call.data() + call.size());
    uint8_t push[13] = {0x68, 0, 0, 0, 0, 0xc7, 0x44, 0x24, 4};  // push $low; movl $high, 4(%rsp)
    const auto high = static_cast<uint32_t>(end >> 32);
    memcpy(push + 1, &end, 4);
    memcpy(push + 9, &high, 4);
    add(push, sizeof push, 0, 0);
    const uint64_t target = end + rel32_in(&call[call.size() - 4]);
    if (call[0] != indirect) return jump(target);
    const uint8_t bytes[6] = {indirect, jump_relative};
    add(bytes, sizeof bytes, 2, target);
  }
  [[nodiscard]] bool in_reach() const { return in_reach_; }

 private:
  uint8_t* at_;
  uint64_t bias_;
  bool in_reach_ = true;
};

}  // namespace

bool build_trampoline(std::span<const uint8_t> code, uint64_t destination,
                      std::span<uint8_t, max_trampoline_size> trampoline, Calls calls) {
  if (code.size() < near_jump_size || jumps_into_start(code)) return false;
  Assembler out(trampoline.data(), destination);
  size_t offset = 0;
  while (offset < near_jump_size) {
    const uint8_t* bytes = code.data() + offset;
    if (const unsigned size = size_of_call(bytes);
        size != 0 && calls == Calls::relocated && offset + size < code.size()) {
      out.call_in_place_of({bytes, size});
      return out.in_reach();
    }
    const Instruction instruction = decode(bytes);
    offset += instruction.size;
    if (instruction.size == 0 || offset > code.size() || (instruction.leaves && offset < near_jump_size)) return false;
    const auto end = reinterpret_cast<uint64_t>(code.data() + offset);
    if (!instruction.has_rel8) {
      const uint64_t target = instruction.rel32_at == 0 ? 0 : end + rel32_in(bytes + instruction.rel32_at);
      out.add(bytes, instruction.size, instruction.rel32_at, target);
    } else if (instruction.leaves) {
      out.jump(end + static_cast<int8_t>(bytes[1]));
    } else {
      out.branch(bytes[0] & 0x0f, end + static_cast<int8_t>(bytes[1]));
    }
  }
  out.jump(reinterpret_cast<uint64_t>(code.data() + offset));
  return out.in_reach();
}

}  // namespace tinyprof::agent
