// The messages of --files and --compiler-traces. Their topic is Topic::file, and their `detail` is one of these.
#pragma once

#include <cstdint>

namespace tinyprof::channel {

// Times are CLOCK_MONOTONIC's, when the call began. The pid is 0 unless a vfork child made the call. A folder is what
// the path before it is relative to, and is empty for a path that is absolute.
enum class FileEvent : uint32_t {
  open,            // time, pid, flags, fd; path, folder
  rename,          // time, pid; from, folder, to, folder
  compiler_trace,  // backend, path, folder
  untraced,        // why a compiler was not asked for its phases
};

}  // namespace tinyprof::channel
