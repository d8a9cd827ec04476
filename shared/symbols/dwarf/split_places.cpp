#include "shared/symbols/dwarf/split_places.h"

#include <algorithm>

#include "shared/symbols/dwarf/debug_paths.h"

namespace tinyprof::symbols {
namespace {

namespace fs = std::filesystem;

// Adds the path in our file system and in the module's.
void add_guess(std::vector<fs::path>& paths, const fs::path& root, const fs::path& path) {
  if (std::ranges::find(paths, path) != paths.end()) return;
  paths.push_back(path);
  if (!root.empty() && path.is_absolute()) paths.push_back(under(root, path));
}

}  // namespace

std::vector<fs::path> SplitPlaces::packages() const {
  std::vector<fs::path> paths;
  const fs::path real_module = real_path_of(module);
  const fs::path real_debug_file = real_path_of(debug_file);
  for (const fs::path& file :
       {module, real_module, debug_file, real_debug_file,
        debug_file.parent_path() / debug_file.stem(),  // Without ".debug".
        real_debug_file.parent_path() / real_debug_file.stem(), real_debug_file.parent_path() / real_module.filename(),
        under(system_debug_folder, real_module)}) {
    add_guess(paths, root, file.native() + ".dwp");
  }
  paths.insert(paths.end(), given->packages.begin(), given->packages.end());
  return paths;
}

std::vector<fs::path> SplitPlaces::objects(const fs::path& folder, const fs::path& name) const {
  std::vector<fs::path> paths;
  add_guess(paths, root, folder / name);
  // Nothing says what a relative folder is relative to, and a build tree may have moved. Its top is mostly a folder
  // above the program.
  for (const fs::path& file : {module, debug_file}) {
    fs::path above = real_folder_of(file);
    add_guess(paths, root, above / name.filename());
    for (;; above = above.parent_path()) {
      add_guess(paths, root, above / folder / name);
      add_guess(paths, root, above / name);
      if (!above.has_relative_path()) break;
    }
  }
  add_guess(paths, root, name);
  for (auto [file, end] = given->objects.equal_range(name.filename()); file != end; ++file)
    paths.push_back(file->second);
  return paths;
}

}  // namespace tinyprof::symbols
