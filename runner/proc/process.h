// Who a process is and what it has started, from /proc. A process may go at any moment, so nothing here throws.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tinyprof::proc {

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
};

std::optional<Process> parse_stat(std::string_view stat);
std::optional<Process> read_process(pid_t pid);

std::vector<pid_t> all_processes();

// Parents come before their children. The processes in `except` are left out, with all that is below them.
std::vector<Process> descendants_of(pid_t ancestor, std::span<const pid_t> except = {});

// Empty if unknown. A deleted file keeps its plain name.
std::filesystem::path executable_of(pid_t pid);
std::string_view without_deleted_mark(std::string_view path);

// The strings of `cmdline` or `environ`.
std::vector<std::string> strings_of(pid_t pid, std::string_view name);

std::optional<std::vector<int>> descriptors_of(pid_t pid);
std::optional<uint64_t> descriptor_count(pid_t pid);
std::vector<uint32_t> threads_of(pid_t pid);

// User and system time of all its threads, living or not.
std::optional<uint64_t> cpu_time_ns(pid_t pid);

}  // namespace tinyprof::proc
