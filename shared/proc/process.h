// Who a process is and what it has started, from /proc. A process may go at any moment, so nothing here throws.
#pragma once

#include <fcntl.h>
#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shared/base/fd.h"

namespace tinyprof::proc {

// What the one who reaps a process learns of its end.
struct ExitStatus {
  static ExitStatus exited(int code) { return {code, std::nullopt}; }
  static ExitStatus killed(int signal) { return {128 + signal, signal}; }

  int code = 0;  // As a shell gives it.
  std::optional<int> signal;
  std::optional<uint64_t> peak_rss = {};  // In bytes, of it or of any descendant that it reaped.
};

// /proc/PID/`name`, and that file opened. errno tells why the descriptor is empty.
std::filesystem::path path_of(pid_t pid, std::string_view name);
Fd open(pid_t pid, std::string_view name, int flags = O_RDONLY);
// A path that leads to what one of our own descriptors has open.
std::filesystem::path path_of(const Fd& file);
// A path that leads us to what `path` is for this process, in its own mount namespace, for as long as it lives.
std::filesystem::path as_seen_by(pid_t pid, const std::string& path);
// Where such a link leads. Empty if unknown.
std::filesystem::path target_of(const std::filesystem::path& link);

// The content of /proc/PID/`name`; none if the process has gone or may not be read.
std::optional<std::string> read(pid_t pid, std::string_view name);

// The value in a line "NAME: VALUE". Empty if there is none.
std::string field_in(std::string_view text, std::string_view name);
std::string status_field(pid_t pid, std::string_view name);

struct Process {
  pid_t pid = 0;
  pid_t parent = 0;
  pid_t group = 0;
  std::string name;    // The kernel's: a script's own name, cut at 15 bytes.
  bool ended = false;  // A zombie with no thread left.
  bool forked_without_exec = false;
  uint64_t threads = 0;
  uint64_t rss_bytes = 0;
  uint64_t minor_faults = 0;  // Those of all its threads that needed no disk, since its fork.
  uint64_t start_ns = 0;      // On CLOCK_BOOTTIME.
};

std::optional<Process> parse_stat(std::string_view stat);
std::optional<Process> read_process(pid_t pid);

// True for a zombie too, unlike Process::ended, even if other threads of its process live.
bool thread_has_ended(pid_t thread);
std::vector<pid_t> all_processes();
// Cheaper than descendants_of, but it may skip a child while another ends. Empty on a kernel that keeps no such list.
std::vector<pid_t> children_of(pid_t parent);

// Parents come before their children. The processes in `except` are left out, with all that is below them.
std::vector<Process> descendants_of(pid_t ancestor, std::span<const pid_t> except = {});

// Empty if unknown. A deleted file keeps its plain name.
std::filesystem::path executable_of(pid_t pid);
std::filesystem::path cwd_of(pid_t pid);
std::filesystem::path own_executable();
std::string_view without_deleted_mark(std::string_view path);

// The strings of `cmdline` or `environ`.
std::vector<std::string> strings_of(pid_t pid, std::string_view name);

std::optional<std::vector<int>> descriptors_of(pid_t pid);
std::optional<uint64_t> descriptor_count(pid_t pid);
std::vector<pid_t> threads_of(pid_t pid);

// The system call that a thread is blocked in.
struct BlockedCall {
  uint64_t number = 0;  // Also 0 for a thread that is stopped outside any call.
  uint64_t stack_pointer = 0;
};
// None for a thread that is running.
std::optional<BlockedCall> blocked_call_of(pid_t pid, pid_t thread);
// Empty if it cannot be read.
std::map<uint64_t, uint64_t> auxiliary_vector_of(pid_t pid);
// kernel.yama.ptrace_scope, or 0 without Yama.
int yama_ptrace_scope();
// User and system time of all its threads, living or not.
std::optional<uint64_t> cpu_time_ns(pid_t pid);

}  // namespace tinyprof::proc
