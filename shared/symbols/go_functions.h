// The names and lines in a Go program's .gopclntab, which its runtime needs and so stripping leaves.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "shared/ledger/model/notes.h"
#include "shared/symbols/elf_file.h"

namespace tinyprof::symbols {

class GoFunctions {
 public:
  // None unless the file has such a table from Go 1.18 or later. Throws Error.
  static std::optional<GoFunctions> of(const ElfFile& elf);

  // A function that was inlined has no frame of its own, but the line is its line. None for a damaged table.
  [[nodiscard]] std::optional<ledger::SourceFrame> frame_at(uint64_t address) const;

 private:
  explicit GoFunctions(Buffer section) : section_(std::move(section)), table_(section_.bytes()) {}

  template <class Number>
  [[nodiscard]] Number number_at(uint64_t offset) const;
  [[nodiscard]] std::string text_at(uint64_t offset) const;
  [[nodiscard]] uint32_t take_varint(uint64_t& offset) const;
  [[nodiscard]] std::optional<uint32_t> value_at(uint32_t table, uint64_t distance) const;

  Buffer section_;
  std::span<char> table_;
  uint64_t text_start_ = 0;
};

}  // namespace tinyprof::symbols
