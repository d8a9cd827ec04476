// Tells the program that is to be measured from the launchers and helpers around it.
#include <sys/syscall.h>

#include <algorithm>
#include <initializer_list>
#include <map>

#include "runner/rounds/round.h"
#include "shared/base/text.h"

namespace tinyprof::runner {
namespace {

struct ProcessNode {
  proc::Process process;
  std::string program;  // The executable's file name.
  std::string arguments;
  std::vector<const ProcessNode*> children;
};

// What a script starts beside the program.
bool is_helper(const ProcessNode& node) {
  return is_one_of(node.program, {"sleep", "cat", "tee", "tail", "grep", "sed", "logger", "Xvfb", "Xvnc", "Xephyr",
                                  "dbus-daemon", "dbus-launch", "ssh-agent", "gpg-agent"});
}

bool is_wrapper(const ProcessNode& node) {
  return is_one_of(node.program, {"sh", "dash", "bash", "zsh", "ksh", "mksh", "fish", "busybox", "timeout", "time",
                                  "flock", "dbus-run-session", "tini", "dumb-init", "bwrap", "unshare", "strace"});
}

bool is_interpreter(const ProcessNode& node) {
  return std::ranges::any_of(std::initializer_list<std::string_view>{"python", "perl", "ruby", "node"},
                             [&](std::string_view name) { return node.program.starts_with(name); });
}

bool only_waits_for_child(const ProcessNode& node) {
  const uint64_t call = proc::blocked_call_of(node.process.pid, node.process.pid).value_or(proc::BlockedCall{}).number;
  return node.process.threads == 1 && (call == SYS_wait4 || call == SYS_waitid);
}

const ProcessNode* largest_of(const std::vector<const ProcessNode*>& nodes) {
  const auto largest = std::ranges::max_element(
      nodes, {}, [](const ProcessNode* one) { return std::pair(!is_helper(*one), one->process.rss_bytes); });
  return largest == nodes.end() ? nullptr : *largest;
}

// The real program behind this process: the process itself, unless it only launches another. A program's own forks are
// its workers.
const ProcessNode* real_program_behind(const ProcessNode& node) {
  std::vector<const ProcessNode*> started;
  for (const ProcessNode* child : node.children) {
    const ProcessNode* real = real_program_behind(*child);
    if (!is_helper(*real) && real->arguments != node.arguments) started.push_back(real);
  }
  const ProcessNode* other = largest_of(started);
  if (other == nullptr) return &node;
  const bool outweighed = is_interpreter(node) && other->process.rss_bytes > node.process.rss_bytes;
  return is_wrapper(node) || outweighed || only_waits_for_child(node) ? other : &node;
}

}  // namespace

std::optional<proc::Process> real_program(const std::vector<proc::Process>& living, const std::string& name) {
  constexpr size_t kernels_name_length = 15;
  std::map<pid_t, ProcessNode> nodes_by_pid;
  std::vector<const ProcessNode*> roots;
  for (const proc::Process& process : living) {
    ProcessNode& node = nodes_by_pid[process.pid] = {
        process, proc::executable_of(process.pid).filename(), proc::read(process.pid, "cmdline").value_or(""), {}};
    const bool named = node.program == name || process.name == name.substr(0, kernels_name_length);
    if (named && !name.empty()) return process;
    const auto parent = nodes_by_pid.find(process.parent);
    (parent == nodes_by_pid.end() ? roots : parent->second.children).push_back(&node);
  }
  if (!name.empty() || roots.empty()) return std::nullopt;
  for (const ProcessNode*& node : roots) node = real_program_behind(*node);
  return largest_of(roots)->process;
}

}  // namespace tinyprof::runner
