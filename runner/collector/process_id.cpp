#include "runner/collector/process_id.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <cerrno>
#include <csignal>
#include <filesystem>

#include "runner/proc/process.h"

namespace tinyprof::runner {
namespace {

uint64_t namespace_of(const std::string& process) {
  struct stat status = {};
  return stat(fmt::format("/proc/{}/ns/pid", process).c_str(), &status) == 0 ? status.st_ino : 0;
}

uint64_t runner_namespace() {
  static const uint64_t inode = namespace_of("self");
  return inode;
}

// The line NSpid ends with the process's number in its own namespace.
bool has_own_pid(pid_t pid, pid_t own_pid) {
  const std::string status = proc::read(pid, "status").value_or("");
  const size_t start = status.find("\nNSpid:");
  if (start == std::string::npos) return false;
  return status.substr(start, status.find('\n', start + 1) - start).ends_with(fmt::format("\t{}", own_pid));
}

}  // namespace

ProcessId ProcessId::reported(uint64_t pid_namespace, pid_t own_pid) {
  if (pid_namespace == 0 || pid_namespace == runner_namespace()) return {runner_namespace(), own_pid, own_pid};
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    const std::string name = entry.path().filename();
    const auto pid = static_cast<pid_t>(std::strtol(name.c_str(), nullptr, 10));
    if (pid > 0 && namespace_of(name) == pid_namespace && has_own_pid(pid, own_pid)) {
      return {pid_namespace, own_pid, pid};
    }
  }
  return {pid_namespace, own_pid, 0};
}

bool ProcessId::is(const ProcessId& other, pid_t number) const {
  if (other.pid_namespace == runner_namespace()) return pid == number;
  return other.pid_namespace == pid_namespace && own_pid == number;
}

bool ProcessId::is_gone() const { return pid > 0 && kill(pid, 0) != 0 && errno == ESRCH; }

}  // namespace tinyprof::runner
