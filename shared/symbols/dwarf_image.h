// A private copy of the DWARF that names need, in the form that libdw reads.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "shared/symbols/elf_file.h"

struct Dwarf;
struct Elf;

namespace tinyprof::symbols {

// What DW_AT_GNU_dwo_id is called in a copied image. No vendor uses this number.
inline constexpr unsigned skeleton_dwo_id = 0x3ffd;

struct BorrowedSection {
  std::string_view name;
  std::span<char> bytes;
};

// Given the file itself, libdw would map it, and would decompress the descriptions of variables and macros too.
class DwarfImage {
 public:
  explicit DwarfImage(const ElfFile& elf);  // Throws Error.
  // Copies nothing: the sections' bytes must outlive it. `path` is for errors.
  DwarfImage(std::span<const BorrowedSection> sections, const std::filesystem::path& path);
  static uint64_t bytes_to_copy(const ElfFile& elf);

  [[nodiscard]] Dwarf* dwarf() const { return dwarf_.get(); }
  // The bytes that libdw will read, uncompressed. Empty if there is no such section.
  [[nodiscard]] std::span<char> section(std::string_view name) const;

 private:
  void begin_dwarf(const std::filesystem::path& path);

  Buffer image_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_;
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf_{nullptr, nullptr};
};

}  // namespace tinyprof::symbols
