// Where the .dwp and .dwo files of a module that was built with -gsplit-dwarf may be.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <vector>

namespace tinyprof::symbols {

// Those in the folders that the user gave.
struct SplitFileList {
  std::vector<std::filesystem::path> packages;
  std::multimap<std::filesystem::path, std::filesystem::path> objects;  // By file name.
};

// The lists are of guesses, the likeliest first. A unit's id tells whether one is right.
struct SplitPlaces {
  std::filesystem::path module;
  std::filesystem::path debug_file;  // The file with the skeletons, which may be the module.
  std::filesystem::path root;        // Of the file system that the module is in. Empty for our own.
  std::shared_ptr<const SplitFileList> given;

  [[nodiscard]] std::vector<std::filesystem::path> packages() const;
  // For a skeleton with this DW_AT_comp_dir and DW_AT_dwo_name.
  [[nodiscard]] std::vector<std::filesystem::path> objects(const std::filesystem::path& folder,
                                                           const std::filesystem::path& name) const;
};

}  // namespace tinyprof::symbols
