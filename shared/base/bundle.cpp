#include "shared/base/bundle.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>

namespace tinyprof {

std::optional<std::filesystem::path> bundled_folder() {
  Dl_info libc{};
  if (dladdr(gnu_get_libc_version(), &libc) == 0) return std::nullopt;  // That string is in libc's own data.
  std::filesystem::path folder = std::filesystem::path(libc.dli_fname).parent_path();
  return folder.native().ends_with("/tinyprof/bundled") ? std::optional(std::move(folder)) : std::nullopt;
}

}  // namespace tinyprof
