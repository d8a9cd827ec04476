// Keeps the names that were found in a module's debug information, so that a later run need not open that again.
//
// There is one file for each build id. It ends with the SHA-256 of its content and of the versions of all files that
// the names came from, this program included. So one that is damaged or stale reads as empty.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "shared/ledger/model/notes.h"
#include "shared/symbols/files/held_file.h"

namespace tinyprof::symbols {

using NamesByAddress = std::unordered_map<uint64_t, std::vector<ledger::SourceFrame>>;

// `tinyprof/names` in $XDG_CACHE_HOME or in ~/.cache. Empty if the environment names neither.
std::filesystem::path users_name_cache();

// Nothing here fails: without the cache, naming only takes longer. A folder of another user's is left alone.
class NameCache {
 public:
  NameCache(const std::filesystem::path& folder, const std::string& build_id, std::span<const FileVersion> sources);

  [[nodiscard]] NamesByAddress read() const;
  // Replaces the file in one step, and removes the oldest of the others if the folder has grown too large.
  void write(const NamesByAddress& names) const;

 private:
  [[nodiscard]] std::string checksum_of(std::string_view content) const;

  std::filesystem::path path_;
  std::string sources_;
};

}  // namespace tinyprof::symbols
