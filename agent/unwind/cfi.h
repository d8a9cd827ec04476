// Finds the row of a module's .eh_frame that describes one instruction.
#pragma once

#include <cstdint>

#include "agent/x86_64/frame.h"

namespace tinyprof::agent {

// Where a value of the caller is.
struct Location {
  enum Kind : uint8_t { unchanged, undefined, at_base, is_base, in_register, at_expression, is_expression };
  Kind kind;
  uint8_t source;  // For in_register.
  int64_t value;   // An offset, or the address of an expression, which begins with its length.
};

struct Row {
  Location base;  // in_register, plus the offset, or is_expression.
  Location registers[register_count];
};

// Large, and so kept off the stack.
class CfiReader {
 public:
  // `table` is the module's .eh_frame_hdr. False if nothing usable covers the address.
  bool find(const void* table, uint64_t address);

  [[nodiscard]] const Row& row() const { return row_; }
  [[nodiscard]] bool signal_frame() const { return signal_frame_; }
  [[nodiscard]] uint64_t function_end() const { return function_end_; }
  [[nodiscard]] Rule reduced() const;

 private:
  bool read_common_entry(const uint8_t* entry);
  bool run(const uint8_t* program, const uint8_t* end, uint64_t address);
  void set(uint64_t number, Location location);
  void restore(uint64_t number);

  Row row_;
  Row initial_;
  Row remembered_[8];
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
