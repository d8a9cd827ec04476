#include "agent/runtimes/cold_code.h"

#include <algorithm>
#include <cstring>

#include "agent/base/imports.h"
#include "agent/dwarf/cfi.h"
#include "agent/elf/module_lookup.h"

namespace tinyprof::agent {
namespace {

CfiReader reader;

// Calls visit(uint64_t target) for all bytes that would be a jump out of the function. Some are no instruction.
void for_each_jump_out(Span function, auto visit) {
  const auto* const code = reinterpret_cast<const uint8_t*>(function.start);
  for (uint64_t at = 1; at + 5 <= function.size(); ++at) {
    if (code[at] != 0xe9 && (code[at - 1] != 0x0f || (code[at] & 0xf0) != 0x80)) continue;
    int32_t rel32 = 0;
    memcpy(&rel32, code + at + 1, sizeof rel32);
    if (const uint64_t target = function.start + at + 5 + rel32; !function.contains(target)) visit(target);
  }
}

}  // namespace

// The cold parts have one FDE, and nearly all jumps out of the function lead there: it wins a majority vote.
Span find_cold_code(Span function) {
  const FoundModule module = find_module(function.start);
  if (!module) return {};
  // Where the FDE ends that has this address in the middle of a frame. A tail call leads to one that has only begun.
  const auto end_of_part = [&](uint64_t target) -> uint64_t {
    if (!reader.find(module.eh_frame_header, {0, UINT64_MAX}, target)) return 0;
    const RegisterRule& cfa = reader.row().cfa;
    return cfa.source == sp_register && cfa.value == sizeof(uint64_t) ? 0 : reader.function_end();
  };
  Span cold;
  uint64_t lead = 0;
  const auto vote = [&](uint64_t target) {
    const uint64_t end = cold.contains(target) ? cold.end : end_of_part(target);
    if (end == 0) return;
    if (lead == 0) cold = {target, end};
    if (end == cold.end) cold.start = std::min(cold.start, target);
    lead += end == cold.end ? 1 : -1;
  };
  // The second pass finds the winner's targets that came before it took the lead.
  for_each_jump_out(function, vote);
  for_each_jump_out(function, vote);
  constexpr uint64_t least_lead = 32;
  return lead >= least_lead ? cold : Span{};
}

}  // namespace tinyprof::agent
