#include "runner/detours/control_flow.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <cstring>
#include <deque>

#include "runner/detours/x86_64/instruction.h"
#include "shared/base/spans.h"

namespace tinyprof::runner {
namespace {

constexpr uint64_t first_bytes = 16;
constexpr uint64_t near_distance = 1 << 20;
constexpr size_t most_branches = 256;

// The bytes of a branch may be the operands of another instruction. Decoding starts where a function does or, failing
// that, far enough back to fall into step.
bool is_real(const ModuleCode& code, const Branch& branch, std::span<const Span> functions) {
  constexpr uint64_t largest_function = 256 << 10;
  constexpr uint64_t bytes_to_fall_into_step = 256;
  uint64_t address = code.function_before(branch.from);
  for (const Span function : functions) {
    if (function.start <= branch.from) address = std::max(address, function.start);
  }
  if (branch.from - address > largest_function) address = branch.from - bytes_to_fall_into_step;
  while (address <= branch.from) {
    const Instruction instruction = decode(code, address);
    // The branch may have a prefix.
    if (instruction.end() > branch.from) return instruction.target == branch.to;
    address = std::max(instruction.end(), address + 1);
  }
  return false;
}

std::vector<Span> code_near(const ModuleCode& code, std::span<const Span> functions, uint64_t distance) {
  std::vector<Span> near;
  for (const Span function : functions) {
    const Span span{function.start - std::min(function.start, distance), function.start + distance};
    append(near, code.code_around(function.start, span));
  }
  return near;
}

// Reads every byte as if a branch began there. Its target is tested first, as that rules out more than its opcode does.
template <class Offset>
void each_possible_branch(const ModuleCode& code, Span span, Span targets, auto visit) {
  constexpr uint64_t piece_bytes = 64 << 10;
  constexpr uint64_t size = 1 + sizeof(Offset);
  for (uint64_t start = span.start; start < span.end; start += piece_bytes) {
    const std::vector<uint8_t> piece = code.bytes({start, std::min(start + piece_bytes + size, span.end)});
    const std::span<const uint8_t> bytes = piece;
    for (uint64_t at = 0; at + size <= bytes.size(); ++at) {
      Offset offset = 0;
      memcpy(&offset, &bytes[at + 1], sizeof offset);
      const uint64_t target = start + at + size + offset;
      if (target - targets.start >= targets.size()) [[likely]]
        continue;
      const uint8_t opcode = bytes[at];
      const bool is_short = opcode == 0xeb || (opcode & 0xf0) == 0x70 || (opcode & 0xfc) == 0xe0;
      const bool is_near = (opcode & 0xfe) == 0xe8 || ((opcode & 0xf0) == 0x80 && at != 0 && bytes[at - 1] == 0x0f);
      if (sizeof(Offset) == 1 ? is_short : is_near) visit(Branch{start + at, target, opcode == 0xe8});
    }
  }
}

bool always_calls(const ModuleCode& code, uint64_t function, const std::set<uint64_t>& callees, unsigned depth) {
  constexpr size_t most_instructions = 256;
  absl::flat_hash_set<uint64_t> seen;
  for (std::vector<uint64_t> ways{function}; !ways.empty();) {
    const uint64_t address = ways.back();
    ways.pop_back();
    if (!seen.insert(address).second) continue;
    const Instruction instruction = decode(code, address);
    const Instruction::Flow flow = instruction.flow;
    if (flow == Instruction::invalid || flow == Instruction::returns || seen.size() > most_instructions) return false;
    const bool leaves = flow == Instruction::jump || flow == Instruction::call || flow == Instruction::branch;
    const bool arrives = leaves && callees.contains(instruction.target != 0 ? instruction.target : instruction.operand);
    if (flow == Instruction::call) {
      const bool is_direct = instruction.target != 0 && depth != 0;
      if (arrives || (is_direct && always_calls(code, instruction.target, callees, depth - 1))) continue;
    } else if (leaves && !arrives) {
      if (instruction.target == 0) return false;
      ways.push_back(instruction.target);
    }
    if (flow != Instruction::jump && flow != Instruction::trap) ways.push_back(instruction.end());
  }
  return true;
}

}  // namespace

std::vector<Branch> find_branches(const ModuleCode& code, std::span<const Span> functions,
                                  const std::function<bool(const Branch&)>& is_wanted) {
  constexpr uint64_t short_distance = 128 + first_bytes;
  std::vector<Span> sorted(functions.begin(), functions.end());
  std::ranges::sort(sorted, {}, &Span::start);
  if (sorted.empty()) return {};
  const Span targets{sorted.front().start, sorted.back().start + first_bytes};
  std::vector<Branch> branches;
  const auto visit = [&](const Branch& branch) {
    const Span function = *std::prev(std::ranges::upper_bound(sorted, branch.to, {}, &Span::start));
    if (branch.to - function.start >= first_bytes || branches.size() == most_branches) return;
    if (is_wanted(branch) && is_real(code, branch, sorted)) branches.push_back(branch);
  };
  for (const Span span : code_near(code, sorted, short_distance))
    each_possible_branch<int8_t>(code, span, targets, visit);
  for (const Span span : code_near(code, sorted, near_distance))
    each_possible_branch<int32_t>(code, span, targets, visit);
  return branches;
}

std::optional<std::vector<Branch>> all_uses_as_branches(const ModuleCode& code, Span function) {
  const Span segment = code.code_around(function.start, {0, UINT64_MAX});
  if (segment.size() > near_distance || code.has_pointer_to(function.start)) return std::nullopt;
  const std::vector<Branch> branches =
      find_branches(code, {&function, 1}, [&](const Branch& branch) { return branch.to == function.start; });
  const std::vector<uint8_t> bytes = code.bytes(segment);
  size_t uses = 0;
  for (uint64_t at = 0; at + sizeof(int32_t) <= bytes.size(); ++at) {
    int32_t value = 0;
    memcpy(&value, &bytes[at], sizeof value);
    const bool is_absolute = code.has_fixed_address() && static_cast<uint64_t>(value) == function.start;
    if (is_absolute || segment.start + at + sizeof value + value == function.start) ++uses;
  }
  return uses <= branches.size() ? std::optional(branches) : std::nullopt;
}

bool always_calls(const ModuleCode& code, uint64_t function, const std::set<uint64_t>& callees) {
  constexpr unsigned deepest_call = 3;
  return always_calls(code, function, callees, deepest_call);
}

// An indirect jump that reads no GOT entry may be that of a `switch`, so it counts for nothing.
bool ExternalCalls::has_any(uint64_t function) {
  constexpr size_t most_instructions = 4096;
  absl::flat_hash_set<uint64_t> seen;
  for (std::deque<uint64_t> ways{function}; !ways.empty() && seen.size() < most_instructions; ways.pop_front()) {
    if (!seen.insert(ways.front()).second) continue;
    const Instruction instruction = decode(code_, ways.front());
    const Instruction::Flow flow = instruction.flow;
    const bool is_external = instruction.target == 0 &&
                             (flow == Instruction::call || (flow == Instruction::jump && instruction.operand != 0));
    if (is_external || with_calls_.contains(instruction.target)) return with_calls_.insert(function), true;
    if (instruction.target != 0) ways.push_back(instruction.target);
    const bool ends = flow == Instruction::invalid || flow == Instruction::trap || flow == Instruction::jump ||
                      flow == Instruction::returns;
    if (!ends) ways.push_back(instruction.end());
  }
  return false;
}

}  // namespace tinyprof::runner
