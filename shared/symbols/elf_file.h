// The headers of an ELF file, and its sections' content on request.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shared/symbols/files/held_file.h"

struct Elf;

namespace tinyprof::symbols {

// No section is believed to be more than this many times the size of its file.
inline constexpr uint64_t max_compression_ratio = 1000;

// Memory that is about to be overwritten, so it is not cleared first.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size);
  [[nodiscard]] std::span<char> bytes() const { return bytes_; }

 private:
  struct Release {
    size_t size;
    void operator()(void* data) const;
  };
  std::unique_ptr<void, Release> mapping_{nullptr, Release{0}};
  std::span<char> bytes_;
};

struct Section {
  std::string name;
  uint32_t type = 0;
  uint32_t link = 0;
  uint64_t offset = 0;  // Of the content, past any compression header.
  uint64_t stored_size = 0;
  uint64_t size = 0;         // Once it is uncompressed.
  uint32_t compression = 0;  // ELFCOMPRESS_*, or 0.
  uint64_t address = 0;      // 0 if it is not loaded.
};

struct DebugLink {
  std::string name;
  uint32_t crc = 0;
};

// Names the file into which dwz has moved what several files have in common.
struct SupplementLink {
  std::string path;
  std::string id;  // That file's build id, or the checksum in its .debug_sup.
};

// Every function throws Error.
class ElfFile {
 public:
  explicit ElfFile(const std::filesystem::path& path);  // Only 64-bit little-endian ELF.
  ElfFile(std::string content, const std::filesystem::path& within);

  // Null if the file has no such section, or only a header for it.
  [[nodiscard]] const Section* find(std::string_view name) const;
  [[nodiscard]] const std::vector<Section>& sections() const { return sections_; }
  void read(const Section& section, std::span<char> into) const;
  [[nodiscard]] Buffer read(const Section& section) const;

  [[nodiscard]] bool has_dwarf() const { return find(".debug_info") != nullptr; }
  [[nodiscard]] const std::string& build_id() const { return build_id_; }  // Lower-case hex, or empty.
  // What a link to this file has: its build id or, in a DWARF 5 supplementary file, its checksum.
  [[nodiscard]] const std::string& id() const { return supplement_id_.empty() ? build_id_ : supplement_id_; }
  [[nodiscard]] const std::optional<DebugLink>& debug_link() const { return debug_link_; }
  [[nodiscard]] const std::optional<SupplementLink>& supplement_link() const { return supplement_link_; }
  // MiniDebugInfo: the file in .gnu_debugdata, whose .symtab has the functions that .dynsym lacks. It is decompressed
  // at the first call. Null if it is absent or damaged, or if there is a full symbol table.
  [[nodiscard]] const ElfFile* mini_debug_info() const;
  [[nodiscard]] bool lists_all_functions() const { return find(".symtab") != nullptr || mini_debug_info() != nullptr; }
  [[nodiscard]] HeldFile& file() { return file_; }
  [[nodiscard]] const HeldFile& file() const { return file_; }

 private:
  void read_headers(Elf* elf);
  void read_supplement_link();

  HeldFile file_;
  std::vector<Section> sections_;
  std::string build_id_;
  std::optional<DebugLink> debug_link_;
  std::optional<SupplementLink> supplement_link_;
  std::string supplement_id_;
  mutable std::once_flag decompressed_;
  mutable std::unique_ptr<ElfFile> mini_debug_info_;
};

struct SymbolSection {
  const ElfFile* file;
  const Section* table;  // Its `link` is a valid index.
};

// The full table or, for a stripped file, the exported one and that of its MiniDebugInfo.
std::vector<SymbolSection> symbol_tables_of(const ElfFile& elf);

// Null if the file is missing, unreadable or not such an ELF file.
std::unique_ptr<ElfFile> try_open_elf(const std::filesystem::path& path);

}  // namespace tinyprof::symbols
