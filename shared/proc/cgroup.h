// The memory cgroup of a process, in version 1 or 2: its limit, and its count of kills by the OOM killer.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "shared/base/fd.h"

namespace tinyprof::proc {

// Nothing here throws.
class MemoryCgroup {
 public:
  // `membership` is the content of /proc/PID/cgroup, and `root` is where the hierarchies are mounted. None if no cgroup
  // that we can read accounts for that process's memory.
  static std::optional<MemoryCgroup> open(std::string_view membership, const std::filesystem::path& root);

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  // The lowest of its own and those above it, when it was opened.
  [[nodiscard]] std::optional<uint64_t> limit_bytes() const { return limit_bytes_; }
  // None once the cgroup has been removed.
  [[nodiscard]] std::optional<uint64_t> oom_kills() const;

 private:
  struct FileNames {
    const char* events;
    const char* limit;
  };
  static std::optional<MemoryCgroup> open_in(const std::filesystem::path& mount, std::string_view path,
                                             FileNames names);

  std::filesystem::path folder_;
  Fd events_;
  std::optional<uint64_t> limit_bytes_;
};

}  // namespace tinyprof::proc
