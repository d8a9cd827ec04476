// The headers of an ELF file, and its sections' content on request.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shared/symbols/held_file.h"

namespace tinyprof::symbols {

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
  std::string build_id;
};

// Every function throws Error.
class ElfFile {
 public:
  explicit ElfFile(const std::filesystem::path& path);  // Only 64-bit little-endian ELF.

  // Null if the file has no such section, or only a header for it.
  [[nodiscard]] const Section* find(std::string_view name) const;
  [[nodiscard]] const std::vector<Section>& sections() const { return sections_; }
  void read(const Section& section, std::span<char> into) const;
  [[nodiscard]] Buffer read(const Section& section) const;

  [[nodiscard]] bool has_dwarf() const { return find(".debug_info") != nullptr || find(".zdebug_info") != nullptr; }
  [[nodiscard]] const std::string& build_id() const { return build_id_; }  // Lower-case hex, or empty.
  [[nodiscard]] const std::optional<DebugLink>& debug_link() const { return debug_link_; }
  [[nodiscard]] const std::optional<SupplementLink>& supplement_link() const { return supplement_link_; }
  [[nodiscard]] HeldFile& file() { return file_; }
  [[nodiscard]] const HeldFile& file() const { return file_; }

 private:
  HeldFile file_;
  std::vector<Section> sections_;
  std::string build_id_;
  std::optional<DebugLink> debug_link_;
  std::optional<SupplementLink> supplement_link_;
};

// Null if the file is missing, unreadable or not such an ELF file.
std::unique_ptr<ElfFile> try_open_elf(const std::filesystem::path& path);

}  // namespace tinyprof::symbols
