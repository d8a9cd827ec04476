// How the runner's messages name a process image.
#pragma once

#include <fmt/core.h>

#include <filesystem>
#include <string>

#include "shared/ledger/model/notes.h"

namespace tinyprof::runner {

// "server (pid 4711)"
inline std::string label_of(const ledger::ImageIdentity& image) {
  const std::string name = image.argv.empty() ? "?" : std::filesystem::path(image.argv.front()).filename().string();
  return fmt::format("{} (pid {})", name, image.pid);
}

}  // namespace tinyprof::runner
