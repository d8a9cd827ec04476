// Tells glibc's own files by name. `module` is a path, or ModuleNote::identity().
#pragma once

#include <string_view>

#include "shared/attribution/pattern.h"

namespace tinyprof {

// Before 2.34 the soname is a link to a file such as libc-2.31.so.
inline bool is_libc(std::string_view module) {
  const std::string_view name = after_last(module, '/');
  return name.starts_with("libc.so") || name.starts_with("libc-2.");
}

inline bool is_loader(std::string_view module) { return after_last(module, '/').starts_with("ld-linux"); }
inline bool is_libdl(std::string_view module) { return after_last(module, '/').starts_with("libdl.so"); }

}  // namespace tinyprof
