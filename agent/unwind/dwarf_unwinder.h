// Unwinds with every register and all of DWARF, for the frames that a UnwindRule cannot express: signal trampolines,
// the loader's lazy binding, switched stacks. It caches nothing, and takes about a microsecond for each frame.
#pragma once

#include <cstdint>

#include "agent/dwarf/cfi.h"
#include "agent/unwind/stack_memory.h"

namespace tinyprof::agent {

class DwarfUnwinder {
 public:
  // The registers are those of an instruction that is about to run, not of a return address.
  uint64_t (&begin())[register_count] {
    interrupted_ = true;
    return registers_;
  }

  // Like a return address, one more than an address inside the current instruction.
  [[nodiscard]] uint64_t pc() const { return registers_[pc_register] + (interrupted_ ? 1 : 0); }
  [[nodiscard]] uint64_t sp() const { return registers_[sp_register]; }
  [[nodiscard]] const auto& registers() const { return registers_; }
  [[nodiscard]] bool interrupted() const { return interrupted_; }

  // Moves to the caller, by the row that `cfi` has found for pc(). False if a value cannot be had.
  bool step(const CfiReader& cfi, StackMemory& memory);
  // Moves to a caller that was found without unwind information. The other registers are unknown, and stay.
  void move_to(const FrameRegisters& caller) {
    registers_[pc_register] = caller.pc;
    registers_[sp_register] = caller.sp;
    registers_[bp_register] = caller.bp;
  }

 private:
  bool locate(const RegisterRule& location, uint64_t cfa, StackMemory& memory, uint64_t& value);
  bool evaluate(int64_t expression, const uint64_t* initial, StackMemory& memory, uint64_t& value);

  uint64_t registers_[register_count];
  uint64_t caller_[register_count];
  uint64_t operands_[16];
  bool interrupted_;
};

}  // namespace tinyprof::agent
