#include "shared/proc/cgroup.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string>

#include "shared/proc/fields.h"

namespace tinyprof::proc {
namespace {

// The kernel makes such a file's content anew for each read from its start.
std::string content_of(const Fd& file) {
  std::array<char, 512> buffer;
  const ssize_t count = pread(file.get(), buffer.data(), buffer.size(), 0);
  return {buffer.data(), static_cast<size_t>(std::max<ssize_t>(count, 0))};
}

Fd open_to_read(const std::filesystem::path& path) { return Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC)); }

}  // namespace

// A line is NUMBER:CONTROLLERS:PATH. That of version 2 has no controllers.
std::optional<MemoryCgroup> MemoryCgroup::open(std::string_view membership, const std::filesystem::path& root) {
  std::string_view unified = "/";
  while (!membership.empty()) {
    std::string_view line = take_until(membership, '\n');
    take_until(line, ':');
    const std::string_view controllers = take_until(line, ':');
    if (controllers.empty()) unified = line;
    for (std::string_view rest = controllers; !rest.empty();) {
      if (take_until(rest, ',') != "memory") continue;
      if (auto cgroup = open_in(root / "memory", line, {"memory.oom_control", "memory.limit_in_bytes"})) return cgroup;
    }
  }
  return open_in(root, unified, {"memory.events", "memory.max"});
}

// The nearest folder that has the files counts. Version 2 has them only where the controller is enabled, and a
// container may have its own cgroup mounted in the place of the root.
std::optional<MemoryCgroup> MemoryCgroup::open_in(const std::filesystem::path& mount, std::string_view path,
                                                  FileNames names) {
  constexpr uint64_t unlimited = uint64_t{1} << 62;  // Version 1 gives nearly 2^63, and version 2 gives "max".
  if (path.starts_with("/..")) return std::nullopt;  // It is outside our cgroup namespace.
  MemoryCgroup cgroup;
  for (std::filesystem::path part = std::filesystem::path(path).relative_path();; part = part.parent_path()) {
    if (!cgroup.events_) cgroup.events_ = open_to_read((cgroup.folder_ = mount / part) / names.events);
    const uint64_t limit = number(content_of(open_to_read(mount / part / names.limit)));
    if (limit != 0 && limit < cgroup.limit_bytes_.value_or(unlimited)) cgroup.limit_bytes_ = limit;
    if (part.empty()) break;
  }
  if (!cgroup.events_) return std::nullopt;
  return cgroup;
}

std::optional<uint64_t> MemoryCgroup::oom_kills() const {
  const std::string content = content_of(events_);
  for (std::string_view rest = content; !rest.empty();) {
    std::string_view line = take_until(rest, '\n');
    if (take_word(line) == "oom_kill") return number(line);
  }
  return std::nullopt;
}

}  // namespace tinyprof::proc
