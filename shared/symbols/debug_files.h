// Finds separate debug files. Each one is checked against a build id or a checksum, so none is for another build.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "shared/symbols/dwarf/split_places.h"
#include "shared/symbols/elf_file.h"

namespace tinyprof::symbols {

// What identifies the debug file of a module that has no build id. Each is a CRC-32, or 0 if there is none.
struct Checksums {
  uint32_t debug_link = 0;  // Of the whole debug file, from .gnu_debuglink.
  uint32_t code = 0;        // Of the loaded code and data with their addresses, which stripping leaves as they are.
};

Checksums checksums_of(const ElfFile& elf);  // Throws Error.

// For any thread. Each search gives null if it finds nothing.
class DebugFiles {
 public:
  // Each of `folders` is a .build-id tree, or holds debug files or unstripped files at any depth under any names; it
  // may also be one such file. They are searched before /usr/lib/debug. Only `debuginfod` allows use of the network.
  // Throws Error for a folder that does not exist, and if debuginfod is asked for but cannot be used.
  // `name_cache` is the folder in which modules keep their names between runs, or empty.
  explicit DebugFiles(std::vector<std::filesystem::path> folders = {}, bool debuginfod = false,
                      std::filesystem::path name_cache = {});

  // The file with this build id that has DWARF or, failing that, a full symbol table.
  std::unique_ptr<ElfFile> by_build_id(const std::string& build_id);

  // The same for a file in the folders that has no build id: the linked debug file, or the module before stripping.
  std::unique_ptr<ElfFile> by_checksums(const Checksums& wanted);

  // The debug file of `elf`, whose path is `path` in the file system at `root` (empty for our own).
  std::unique_ptr<ElfFile> for_module(const ElfFile& elf, const std::filesystem::path& path,
                                      const std::filesystem::path& root);

  // The dwz file that the DWARF in `elf` refers to. `path` and `root` are as above.
  std::unique_ptr<ElfFile> supplement_of(const ElfFile& elf, const std::filesystem::path& path,
                                         const std::filesystem::path& root);

  [[nodiscard]] const std::filesystem::path& name_cache() const { return name_cache_; }
  [[nodiscard]] std::shared_ptr<const SplitFileList> split_files() const { return split_files_; }
  [[nodiscard]] bool has_split_files() const {
    return !split_files_->packages.empty() || !split_files_->objects.empty();
  }

 private:
  std::vector<std::filesystem::path> local_candidates(const std::string& build_id);
  std::unique_ptr<ElfFile> best_of(const std::vector<std::filesystem::path>& candidates, const std::string& build_id);

  std::vector<std::filesystem::path> folders_;
  bool debuginfod_;
  std::filesystem::path name_cache_;
  std::multimap<std::string, std::filesystem::path> in_folders_;  // By ElfFile::id.
  std::shared_ptr<const SplitFileList> split_files_;
};

// For the servers in DEBUGINFOD_URLS. Throws Error if the client library is not installed, or no server is set.
void require_debuginfod();
// Downloads a debug file. Gives its place in the client's cache, or an empty path.
std::filesystem::path fetch_debug_file(const std::string& build_id);

}  // namespace tinyprof::symbols
