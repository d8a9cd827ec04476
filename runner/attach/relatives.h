// Finds the processes that an attach concerns, besides those that the user has named.
#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <span>
#include <vector>

#include "shared/proc/process.h"
#include "shared/protocol/environment.h"

namespace tinyprof::runner::attach {

// From the parent upwards.
std::vector<pid_t> ancestors_of(pid_t pid);

// The processes that are never attached to as descendants: those that started the runner or read its output, and
// other runners, as two that stop each other would never go on.
class RunnersOwn {
 public:
  RunnersOwn();
  [[nodiscard]] bool contains(pid_t pid) const;

 private:
  std::set<pid_t> pids_;
};

// The descendants of some processes, as they were before the attach and as they are while it goes on.
class Descendants {
 public:
  explicit Descendants(std::span<const pid_t> roots);

  [[nodiscard]] const std::vector<proc::Process>& at_start() const { return at_start_; }
  // The children that have not inherited its hooks, also those that have lost it as their parent since the start.
  // `hooked_at` is the newest pid at the pause in which it got the hooks, if it did.
  [[nodiscard]] std::vector<proc::Process> unhooked_children(pid_t parent, std::optional<pid_t> hooked_at) const;

 private:
  void add_survivors(pid_t parent, std::vector<proc::Process>& children) const;

  std::vector<proc::Process> at_start_;
};

// Whether the process has this runner's channel mapped, as all do that were attached, forked or started for the
// recording. None if it lives and may not be examined.
std::optional<bool> maps_channel(pid_t pid, const protocol::Session& session);

// The processes that are no older than the runner, oldest first. Any of them may be an orphan of an attached one.
std::vector<pid_t> younger_than_runner();

}  // namespace tinyprof::runner::attach
