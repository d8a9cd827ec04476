// How the runner's messages name a process image.
#pragma once

#include <fmt/core.h>

#include <string>

#include "shared/base/text.h"
#include "shared/ledger/model/notes.h"

namespace tinyprof::runner {

// "server (pid 4711)"
inline std::string label_of(const ledger::ImageIdentity& image) {
  const std::string name = image.argv.empty() ? "?" : program_name(image.argv.front());
  return fmt::format("{} (pid {})", name, image.pid);
}

}  // namespace tinyprof::runner
