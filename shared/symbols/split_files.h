// Reads the sections of split units from .dwo files, and from .dwp packages of them.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "shared/symbols/dwarf/split_places.h"
#include "shared/symbols/files/held_file.h"

namespace tinyprof::symbols {

// A .dwo file's sections, or one unit's contributions to those of a package. They last as long as their SplitFiles.
struct SplitSections {
  std::span<char> info;
  std::span<char> types;
  std::span<char> abbrev;
  std::span<char> line;
  std::span<char> str;
  std::span<char> str_offsets;
  std::span<char> rnglists;
};

// For one module. A file that is missing, damaged or overwritten is passed over.
class SplitFiles {
 public:
  // `copied_bytes` grows by what is read, and must outlive this.
  SplitFiles(SplitPlaces places, std::atomic<uint64_t>& copied_bytes);
  SplitFiles(SplitFiles&&) noexcept;
  ~SplitFiles();

  // Offers the sections that may have the unit with this id until `accept` returns true, which may throw Error.
  // `folder` and `name` are those of its .dwo file, as the skeleton has them.
  void find(uint64_t id, const std::filesystem::path& folder, const std::filesystem::path& name,
            const std::function<bool(const SplitSections&)>& accept);
  [[nodiscard]] bool was_searched() const { return packages_.has_value(); }

 private:
  class File;
  File* open(const std::filesystem::path& path);

  SplitPlaces places_;
  std::atomic<uint64_t>& copied_bytes_;
  std::optional<std::vector<File*>> packages_;
  std::map<FileVersion, std::unique_ptr<File>> files_;
};

}  // namespace tinyprof::symbols
