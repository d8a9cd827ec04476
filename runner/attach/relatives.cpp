#include "runner/attach/relatives.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "runner/base/channel_mapping.h"
#include "shared/proc/memory.h"
#include "shared/proc/namespaces.h"

namespace tinyprof::runner::attach {
namespace {

// "pipe:[INODE]", or nothing for any other file.
std::string pipe_at(pid_t pid, int descriptor) {
  std::string file = proc::target_of(proc::path_of(pid, fmt::format("fd/{}", descriptor)));
  return file.starts_with("pipe:") ? file : "";
}

std::vector<pid_t> current_children(pid_t parent) {
  static const bool kernel_lists_them = proc::read(getpid(), fmt::format("task/{}/children", getpid())).has_value();
  std::vector<pid_t> children;
  if (kernel_lists_them) {
    // One reading may skip a child while another ends.
    children = proc::children_of(parent);
    std::ranges::copy(proc::children_of(parent), std::back_inserter(children));
    return children;
  }
  for (const proc::Process& process : proc::descendants_of(parent)) {
    if (process.parent == parent) children.push_back(process.pid);
  }
  return children;
}

}  // namespace

std::vector<pid_t> ancestors_of(pid_t pid) {
  std::vector<pid_t> ancestors;
  while ((pid = proc::read_process(pid).value_or(proc::Process{}).parent) != 0) ancestors.push_back(pid);
  return ancestors;
}

RunnersOwn::RunnersOwn() {
  for (const pid_t pid : ancestors_of(getpid())) pids_.insert(pid);
  std::set<std::string> pipes{pipe_at(getpid(), STDOUT_FILENO), pipe_at(getpid(), STDERR_FILENO)};
  if (pipes.erase(""); pipes.empty()) return;
  for (const pid_t pid : younger_than_runner()) {
    if (!pipes.contains(pipe_at(pid, STDIN_FILENO))) continue;
    pids_.insert(pid);
    if (const std::string next = pipe_at(pid, STDOUT_FILENO); !next.empty()) pipes.insert(next);
  }
}

bool RunnersOwn::contains(pid_t pid) const {
  return pids_.contains(pid) || proc::executable_of(pid).filename() == proc::own_executable().filename();
}

Descendants::Descendants(std::span<const pid_t> roots) {
  const pid_t runner[] = {getpid()};
  for (const pid_t root : roots) std::ranges::copy(proc::descendants_of(root, runner), std::back_inserter(at_start_));
}

void Descendants::add_survivors(pid_t parent, std::vector<proc::Process>& children) const {
  for (const proc::Process& earlier : at_start_) {
    if (earlier.parent != parent) continue;
    if (const auto now = proc::read_process(earlier.pid); now && now->start_ns == earlier.start_ns) {
      children.push_back(*now);
    } else {
      add_survivors(earlier.pid, children);
    }
  }
}

// The channel's mapping does not tell which children came later, since those may have exec'd or ended by now.
std::vector<proc::Process> Descendants::unhooked_children(pid_t parent, std::optional<pid_t> hooked_at) const {
  std::vector<proc::Process> children;
  add_survivors(parent, children);
  const std::vector<pid_t> current = current_children(parent);
  const pid_t newest = proc::newest_pid();
  // Pids are given out in rising order, and wrap around.
  const auto came_later = [&](pid_t pid) {
    if (!hooked_at) return false;
    return *hooked_at <= newest ? *hooked_at < pid && pid <= newest : *hooked_at < pid || pid <= newest;
  };
  for (const pid_t pid : current) {
    if (pid == getpid() || came_later(pid) || std::ranges::count(children, pid, &proc::Process::pid) != 0) continue;
    if (const auto process = proc::read_process(pid)) children.push_back(*process);
  }
  return children;
}

std::optional<bool> maps_channel(pid_t pid, const protocol::Session& session) {
  struct stat memory = {};
  fstat(static_cast<int>(session.fd), &memory);
  const auto is_ours = [&](const proc::Mapping& mapping) {
    return is_channel(mapping) && (session.segment != 0 || mapping.inode == memory.st_ino);
  };
  // A thread that has ended shows no mappings, even if it is the first.
  for (const pid_t thread : proc::threads_of(pid)) {
    const auto mappings = proc::read_maps(thread);
    if (mappings && !mappings->empty()) return std::ranges::any_of(*mappings, is_ours);
    if (!mappings && !proc::thread_has_ended(thread)) return std::nullopt;
  }
  return false;
}

std::vector<pid_t> younger_than_runner() {
  const uint64_t runners_start_ns = proc::read_process(getpid()).value_or(proc::Process{}).start_ns;
  std::set<std::pair<uint64_t, pid_t>> by_age;
  for (const pid_t pid : proc::all_processes()) {
    const auto process = proc::read_process(pid);
    if (process && pid != getpid() && process->start_ns >= runners_start_ns) by_age.emplace(process->start_ns, pid);
  }
  std::vector<pid_t> pids;
  pids.reserve(by_age.size());
  for (const auto& [start_ns, pid] : by_age) pids.push_back(pid);
  return pids;
}

}  // namespace tinyprof::runner::attach
