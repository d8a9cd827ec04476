// A private copy of the DWARF that names need, in the form that libdw reads.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "shared/symbols/elf_file.h"

struct Dwarf;
struct Elf;

namespace tinyprof::symbols {

// Given the file itself, libdw would map it, and would decompress the descriptions of variables and macros too.
class DwarfImage {
 public:
  explicit DwarfImage(const ElfFile& elf);  // Throws Error.
  static uint64_t bytes_to_copy(const ElfFile& elf);

  [[nodiscard]] Dwarf* dwarf() const { return dwarf_.get(); }
  // The bytes of .debug_line that libdw will read, uncompressed.
  [[nodiscard]] std::span<char> line_tables() const;

 private:
  Buffer image_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_;
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf_;
};

}  // namespace tinyprof::symbols
