#include "shared/proc/namespaces.h"

#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <fstream>

#include "shared/base/fd.h"
#include "shared/proc/fields.h"
#include "shared/proc/process.h"

namespace tinyprof::proc {
namespace {

pid_t listed_self() {
  std::error_code unlisted;
  static const auto pid = static_cast<pid_t>(number(std::filesystem::read_symlink("/proc/self", unlisted).native()));
  return pid;
}

std::vector<pid_t> all_numbers_of(pid_t listed) {
  const std::string status = read(listed, "status").value_or("");
  std::string line = field_in(status, "NSpid");
  if (line.empty()) line = field_in(status, "Pid");  // As under gVisor.
  std::vector<pid_t> numbers;
  for (std::string_view rest = line; !rest.empty();)
    numbers.push_back(static_cast<pid_t>(number(take_until(rest, '\t'))));
  return numbers;
}

// The namespaces between that of /proc and ours.
size_t own_depth() {
  static const size_t depth = std::max<size_t>(1, all_numbers_of(listed_self()).size()) - 1;
  return depth;
}

}  // namespace

// Linux has both files or neither.
bool is_gvisor() { return access("/proc/self/smaps", F_OK) == 0 && access("/proc/self/pagemap", F_OK) != 0; }

// The link reads as "pid:[4026531836]". Under gVisor, `stat` would give another inode each time.
uint64_t namespace_of(pid_t listed, std::string_view kind) {
  const std::string link = target_of(path_of(listed, fmt::format("ns/{}", kind)));
  return number(std::string_view(link).substr(link.find('[') + 1));
}

uint64_t own_pid_namespace() {
  static const uint64_t inode = namespace_of(listed_self(), "pid");
  return inode;
}

pid_t listed_as(pid_t pid) {
  if (own_depth() == 0) return pid;
  if (pid == getpid()) return listed_self();
  const Fd process(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  const std::string listed = field_in(read(listed_self(), fmt::format("fdinfo/{}", process.get())).value_or(""), "Pid");
  if (!listed.empty() || (kill(pid, 0) != 0 && errno == ESRCH)) return static_cast<pid_t>(number(listed));
  // Before Linux 5.4 it takes a search, and a namespace beside ours may have the same number.
  for (const pid_t other : all_processes()) {
    if (namespace_of(other, "pid") == own_pid_namespace() && numbers_of(other) == std::vector{pid}) return other;
  }
  return 0;
}

std::vector<pid_t> numbers_of(pid_t listed) {
  std::vector<pid_t> numbers = all_numbers_of(listed);
  if (numbers.size() <= own_depth()) return {};
  numbers.erase(numbers.begin(), numbers.begin() + static_cast<ptrdiff_t>(own_depth()));
  return numbers;
}

pid_t newest_pid() {
  if (own_depth() != 0) return 0;
  std::string line;
  std::getline(std::ifstream("/proc/loadavg"), line);
  return static_cast<pid_t>(number(std::string_view(line).substr(line.rfind(' ') + 1)));
}

}  // namespace tinyprof::proc
