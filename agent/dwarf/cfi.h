// Reads DWARF call frame information (CFI): finds the row of a module's .eh_frame that describes one instruction. The
// CFA (canonical frame address) is the caller's stack pointer. An FDE describes one function, and a CIE holds what
// several FDEs have in common.
#pragma once

#include <cstdint>

#include "agent/arch/arch.h"
#include "agent/dwarf/byte_reader.h"

namespace tinyprof::agent {

// A DWARF register rule: where the caller's value of a register is.
struct RegisterRule {
  enum Kind : uint8_t { unchanged, undefined, at_cfa, is_cfa, in_register, at_expression, is_expression };
  Kind kind;
  uint8_t source;  // For in_register.
  int64_t value;   // An offset, or the address of an expression, which begins with its length.
};

struct CfiRow {
  RegisterRule cfa;  // in_register, plus the offset, or is_expression.
  RegisterRule registers[register_count];
};

// Large, and so kept off the stack.
class CfiReader {
 public:
  // `table` is the module's .eh_frame_hdr. Nothing outside `bounds` is read, whatever the table says. False if nothing
  // usable covers the address.
  bool find(uint64_t table, Span bounds, uint64_t address);
  // The same in one FDE.
  bool find_in(uint64_t fde, Span bounds, uint64_t address);
  // The code that an entry describes. Empty for a CIE, and for an FDE that cannot be used.
  Span function_of(uint64_t entry, Span bounds);

  [[nodiscard]] const CfiRow& row() const { return row_; }
  [[nodiscard]] bool signal_frame() const { return signal_frame_; }
  [[nodiscard]] uint64_t function_end() const { return function_end_; }
  [[nodiscard]] UnwindRule reduced() const;

 private:
  bool read_fde_head(ByteReader& reader, Span bounds);
  bool read_cie(ByteReader reader);
  bool run(ByteReader in, uint64_t address);
  void set(uint64_t number, RegisterRule location);
  void restore(uint64_t number);

  CfiRow row_;
  CfiRow initial_;
  CfiRow remembered_[8];
  unsigned remembered_count_;
  uint64_t location_;
  uint64_t function_end_;
  uint64_t code_factor_;
  int64_t data_factor_;
  uint8_t pointer_encoding_;
  bool has_augmentation_data_;
  bool signal_frame_;
};

}  // namespace tinyprof::agent
