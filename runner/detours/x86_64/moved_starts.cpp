#include "runner/detours/moved_starts.h"

#include <algorithm>
#include <cstring>
#include <initializer_list>
#include <map>

#include "runner/detours/control_flow.h"
#include "runner/detours/x86_64/instruction.h"

namespace tinyprof::runner {
namespace {

using protocol::detour_jump_size;
using protocol::MovedStart;

constexpr std::string_view too_short = "is too short for a jump";
constexpr std::string_view unmovable = "starts with an instruction that cannot be moved";
constexpr std::string_view entered = "has a jump into its first bytes";

class Assembler {
 public:
  explicit Assembler(MovedStart& start) : start_(start) {}

  // `rel32_at` is the offset of a field that must lead to `target`, or 0.
  void add(std::span<const uint8_t> bytes, unsigned rel32_at = 0, uint64_t target = 0) {
    std::ranges::copy(bytes, start_.trampoline + size_);
    if (rel32_at != 0) {
      const auto rel32 = static_cast<int32_t>(target - (start_.function + size_ + bytes.size()));
      memcpy(start_.trampoline + size_ + rel32_at, &rel32, sizeof rel32);
      start_.rel32s |= uint64_t{1} << (size_ + rel32_at);
    }
    size_ += bytes.size();
  }
  void emit(std::initializer_list<uint8_t> bytes, unsigned rel32_at = 0, uint64_t target = 0) {
    add({bytes.begin(), bytes.size()}, rel32_at, target);
  }
  void jump(uint64_t target) { emit({0xe9, 0, 0, 0, 0}, 1, target); }

  // The callee returns to the end of the original, which has unwind information.
  void call_in_place_of(const Instruction& call) {
    emit({0x50, 0x50});                                   // push %rax; push %rax
    emit({0x48, 0x8d, 0x05, 0, 0, 0, 0}, 3, call.end());  // lea end(%rip), %rax
    emit({0x48, 0x89, 0x44, 0x24, 8, 0x58});              // mov %rax, 8(%rsp); pop %rax
    if (call.target != 0) return jump(call.target);
    emit({0xff, 0x25, 0, 0, 0, 0}, 2, call.operand);  // jmp *operand(%rip)
  }

 private:
  MovedStart& start_;
  size_t size_ = 0;
};

// False for a `loop`, a `jrcxz` and an `xbegin`, and for a call through a register.
bool move(const Instruction& instruction, Assembler& out) {
  const uint8_t condition = instruction.opcode & 0x0f;
  if (instruction.flow == Instruction::call) {
    if (instruction.target == 0 && instruction.operand == 0) return false;
    out.call_in_place_of(instruction);
  } else if (instruction.flow == Instruction::branch) {
    if (instruction.opcode - condition != 0x70 && instruction.opcode - condition != 0x80) return false;
    out.emit({0x0f, static_cast<uint8_t>(0x80 | condition), 0, 0, 0, 0}, 2, instruction.target);
  } else if (instruction.target != 0) {
    out.jump(instruction.target);
  } else {
    out.add(instruction.bytes, instruction.operand_at, instruction.operand);
  }
  return true;
}

// A short function may be followed by padding, which the jump can take too.
bool is_padding(const ModuleCode& code, Span span) {
  if (code.function_before(span.end - 1) >= span.start) return false;
  for (uint64_t address = span.start; address < span.end;) {
    const Instruction instruction = decode(code, address);
    if (instruction.flow != Instruction::padding && instruction.flow != Instruction::trap) return false;
    address = instruction.end();
  }
  return true;
}

std::string_view move_start(const ModuleCode& code, Span function, MovedStart& start) {
  start.function = function.start;
  if (const Instruction first = decode(code, function.start); first.flow == Instruction::landing_pad)
    start.jump_offset = std::ssize(first.bytes);
  const uint64_t jump_end = start.jump_address() + detour_jump_size;
  const std::span<const uint8_t> original = code.at(start.jump_address());
  if (original.size() < detour_jump_size || function.end <= start.jump_address()) return too_short;
  if (function.end < jump_end && !is_padding(code, {function.end, jump_end})) return too_short;
  std::ranges::copy(original.first(detour_jump_size), start.original);

  Assembler out(start);
  uint64_t address = start.jump_address();
  while (address < jump_end) {
    const Instruction instruction = decode(code, address);
    const Instruction::Flow flow = instruction.flow;
    if (flow == Instruction::invalid || flow == Instruction::trap || !move(instruction, out)) return unmovable;
    start.moves_call = flow == Instruction::call;
    if (flow == Instruction::call || flow == Instruction::jump || flow == Instruction::returns) return {};
    address = instruction.end();
  }
  out.jump(address);
  return {};
}

}  // namespace

std::vector<StartOrRefusal> move_starts(const ModuleCode& code, std::span<const Span> functions) {
  std::vector<StartOrRefusal> results(functions.size());
  std::map<uint64_t, size_t> by_start;
  for (size_t index = 0; index < functions.size(); ++index) {
    results[index].refusal = move_start(code, functions[index], results[index].start);
    by_start[functions[index].start] = index;
  }
  const auto index_at = [&](uint64_t address) { return std::prev(by_start.upper_bound(address))->second; };
  for (auto next = by_start.begin(); next != by_start.end(); ++next) {
    if (next == by_start.begin()) continue;
    StartOrRefusal& before = results[std::prev(next)->second];
    if (next->first < before.start.jump_address() + detour_jump_size) before.refusal = too_short;
  }
  // A loop back to the jump itself would look like a new call each time, and the hooks' frames would pile up.
  const auto is_harmful = [&](const Branch& branch) {
    const size_t index = index_at(branch.to);
    const uint64_t jump = results[index].start.jump_address();
    if (branch.to > jump) return branch.to < jump + detour_jump_size;
    return !branch.is_call && functions[index].contains(branch.from);
  };
  for (const Branch& branch : find_branches(code, functions, is_harmful))
    results[index_at(branch.to)].refusal = entered;
  return results;
}

std::vector<MovedStart> redirect_callers(const ModuleCode& code, Span function) {
  Instruction first = decode(code, function.start);
  if (first.flow == Instruction::landing_pad) first = decode(code, first.end());
  const auto calls = first.flow == Instruction::returns ? all_uses_as_branches(code, function) : std::nullopt;
  if (!calls) return {};
  MovedStart start{};
  start.function = function.start;
  start.patch = MovedStart::symbols;
  Assembler(start).jump(function.start);
  std::vector<MovedStart> starts{start};
  start.patch = MovedStart::caller;
  for (const Branch& call : *calls) {
    const std::span<const uint8_t> bytes = code.at(call.from);
    if ((bytes[0] & 0xfe) != 0xe8) return {};  // It is short, or conditional.
    start.jump_offset = static_cast<int64_t>(call.from - function.start);
    std::ranges::copy(bytes.first(detour_jump_size), start.original);
    starts.push_back(start);
  }
  return starts;
}

}  // namespace tinyprof::runner
