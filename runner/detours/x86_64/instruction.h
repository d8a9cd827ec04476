// What a detour needs to know of one instruction.
#pragma once

#include <cstdint>
#include <span>

#include "runner/detours/module_code.h"

namespace tinyprof::runner {

struct Instruction {
  enum Flow : uint8_t {
    invalid,
    plain,
    padding,      // A nop.
    landing_pad,  // endbr64.
    trap,         // int3, ud2 or hlt.
    branch,       // A conditional jump.
    jump,
    call,
    returns,
  };

  Flow flow = invalid;
  uint64_t address = 0;
  std::span<const uint8_t> bytes;
  uint64_t target = 0;     // Of a direct branch, jump or call.
  uint64_t operand = 0;    // The address of an operand that is relative to rip, such as a GOT entry.
  uint8_t operand_at = 0;  // The offset of that displacement.
  uint8_t opcode = 0;      // Its last byte.

  [[nodiscard]] uint64_t end() const { return address + bytes.size(); }
};

Instruction decode(const ModuleCode& code, uint64_t address);

}  // namespace tinyprof::runner
