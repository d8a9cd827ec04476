#include "runner/rounds/real_program.h"

#include <sys/syscall.h>

#include <algorithm>
#include <initializer_list>
#include <map>

#include "runner/proc/fields.h"

namespace tinyprof::runner {
namespace {

struct Relative {
  proc::Process process;
  std::string program;  // The executable's file name.
  std::string arguments;
  std::vector<const Relative*> children;
};

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

// What a script starts beside the program.
bool is_helper(const Relative& relative) {
  return is_among(relative.program, {"sleep", "cat", "tee", "tail", "grep", "sed", "logger", "Xvfb", "Xvnc", "Xephyr",
                                     "dbus-daemon", "dbus-launch", "ssh-agent", "gpg-agent"});
}

bool is_wrapper(const Relative& relative) {
  return is_among(relative.program, {"sh", "dash", "bash", "zsh", "ksh", "mksh", "fish", "busybox", "timeout", "time",
                                     "flock", "dbus-run-session", "tini", "dumb-init", "bwrap", "unshare", "strace"});
}

bool is_interpreter(const Relative& relative) {
  return std::ranges::any_of(std::initializer_list<std::string_view>{"python", "perl", "ruby", "node"},
                             [&](std::string_view name) { return relative.program.starts_with(name); });
}

bool only_waits_for_child(const Relative& relative) {
  const uint64_t call = proc::number(proc::read(relative.process.pid, "syscall").value_or(""));
  return relative.process.threads == 1 && (call == SYS_wait4 || call == SYS_waitid);
}

const Relative* largest_of(const std::vector<const Relative*>& relatives) {
  const auto largest = std::ranges::max_element(
      relatives, {}, [](const Relative* one) { return std::pair(!is_helper(*one), one->process.rss_bytes); });
  return largest == relatives.end() ? nullptr : *largest;
}

// The process itself, unless it is only there to run another program. A program's own forks are its workers.
const Relative* behind(const Relative& relative) {
  std::vector<const Relative*> started;
  for (const Relative* child : relative.children) {
    const Relative* real = behind(*child);
    if (!is_helper(*real) && real->arguments != relative.arguments) started.push_back(real);
  }
  const Relative* other = largest_of(started);
  if (other == nullptr) return &relative;
  const bool outweighed = is_interpreter(relative) && other->process.rss_bytes > relative.process.rss_bytes;
  return is_wrapper(relative) || outweighed || only_waits_for_child(relative) ? other : &relative;
}

}  // namespace

std::optional<proc::Process> real_program(const std::vector<proc::Process>& living, const std::string& name) {
  constexpr size_t kernels_name_length = 15;
  std::map<pid_t, Relative> family;
  std::vector<const Relative*> eldest;
  for (const proc::Process& process : living) {
    Relative& relative = family[process.pid] = {
        process, proc::executable_of(process.pid).filename(), proc::read(process.pid, "cmdline").value_or(""), {}};
    const bool named = relative.program == name || process.name == name.substr(0, kernels_name_length);
    if (named && !name.empty()) return process;
    const auto parent = family.find(process.parent);
    (parent == family.end() ? eldest : parent->second.children).push_back(&relative);
  }
  if (!name.empty() || eldest.empty()) return std::nullopt;
  for (const Relative*& relative : eldest) relative = behind(*relative);
  return largest_of(eldest)->process;
}

}  // namespace tinyprof::runner
