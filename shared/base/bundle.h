// Whether this program is the tarball's, which runs on a libc of its own. It must not then load the machine's
// libraries.
#pragma once

#include <filesystem>
#include <optional>

namespace tinyprof {

// The folder that packaging/bundle filled, if this process has its libc from there.
std::optional<std::filesystem::path> bundled_folder();

}  // namespace tinyprof
