// A round's XDG homes: fresh copies of the given data and cache folders, in a temporary folder.
#pragma once

#include <filesystem>
#include <vector>

#include "runner/plan/options.h"

namespace tinyprof::runner {

// A folder in $TMPDIR that goes with this object, whatever permissions were set in it.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

// Makes the homes in `scratch`, and gives the variables that name them. Throws Error.
std::vector<EnvironmentChange> make_homes(const RoundsOptions& options, const ScratchFolder& scratch);

}  // namespace tinyprof::runner
