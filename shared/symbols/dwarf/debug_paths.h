// Pieces of the paths at which debug information is sought.
#pragma once

#include <filesystem>

namespace tinyprof::symbols {

inline constexpr const char* system_debug_folder = "/usr/lib/debug";

// `path` is absolute.
inline std::filesystem::path under(const std::filesystem::path& root, const std::filesystem::path& path) {
  return root.native() + path.native();
}

// With its links resolved, if it exists.
inline std::filesystem::path real_path_of(const std::filesystem::path& file) {
  std::error_code missing;
  std::filesystem::path real = std::filesystem::canonical(file, missing);
  return missing ? file : real;
}

inline std::filesystem::path real_folder_of(const std::filesystem::path& file) {
  return real_path_of(file).parent_path();
}

}  // namespace tinyprof::symbols
