#include "shared/proc/process.h"

#include <dirent.h>
#include <elf.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <ctime>
#include <fstream>

#include "shared/arch/arch.h"
#include "shared/base/text.h"
#include "shared/proc/fields.h"

namespace tinyprof::proc {
namespace {

// The entries of a folder whose names are numbers.
std::optional<std::vector<int>> numbers_in(const std::string& folder) {
  DIR* listing = opendir(folder.c_str());
  if (listing == nullptr) return std::nullopt;
  std::vector<int> numbers;
  while (const dirent* entry = readdir(listing)) {
    const char first = entry->d_name[0];
    if (first >= '0' && first <= '9') numbers.push_back(static_cast<int>(number(entry->d_name)));
  }
  closedir(listing);
  return numbers;
}

}  // namespace

std::filesystem::path path_of(pid_t pid, std::string_view name) { return fmt::format("/proc/{}/{}", pid, name); }
std::filesystem::path path_of(const Fd& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

Fd open(pid_t pid, std::string_view name, int flags) {
  return Fd(::open(path_of(pid, name).c_str(), flags | O_CLOEXEC));
}

std::filesystem::path as_seen_by(pid_t pid, const std::string& path) {
  for (const auto& [own, theirs] : {std::pair<std::string_view, std::string>{"/proc/self/", ""}, {"/dev/fd/", "fd/"}}) {
    if (path.starts_with(own)) return path_of(pid, theirs + path.substr(own.size()));
  }
  return path_of(pid, (path.starts_with('/') ? "root" : "cwd/") + path);
}

std::filesystem::path target_of(const std::filesystem::path& link) {
  std::error_code unknown;
  return std::filesystem::read_symlink(link, unknown);
}

std::optional<std::string> read(pid_t pid, std::string_view name) {
  const Fd file = open(pid, name);
  if (!file) return std::nullopt;
  std::string content;
  std::array<char, 16384> buffer;
  for (;;) {
    const ssize_t count = ::read(file.get(), buffer.data(), buffer.size());
    if (count == 0) return content;
    if (count > 0) content.append(buffer.data(), count);
    if (count < 0 && errno != EINTR) return std::nullopt;
  }
}

std::string field_in(std::string_view text, std::string_view name) {
  while (!text.empty()) {
    std::string_view line = take_until(text, '\n');
    if (take_until(line, ':') == name) return std::string(trim(line));
  }
  return {};
}

std::string status_field(pid_t pid, std::string_view name) { return field_in(read(pid, "status").value_or(""), name); }

std::vector<std::string> strings_of(pid_t pid, std::string_view name) {
  const std::string content = read(pid, name).value_or("");
  std::vector<std::string> strings;
  for (std::string_view rest = content; !rest.empty();) strings.emplace_back(take_until(rest, '\0'));
  return strings;
}

std::optional<Process> parse_stat(std::string_view stat) {
  // The name may hold spaces and brackets of its own.
  const size_t open = stat.find('(');
  const size_t close = stat.rfind(')');
  if (close == std::string_view::npos || open > close) return std::nullopt;
  std::string_view rest = stat.substr(close + 1);
  std::array<std::string_view, 25> field;  // Numbered as in proc(5).
  for (size_t i = 3; i < field.size(); ++i) field[i] = take_word(rest);
  if (field.back().empty()) return std::nullopt;
  constexpr uint64_t pf_forknoexec = 0x40;
  return Process{.pid = static_cast<pid_t>(number(stat)),
                 .parent = static_cast<pid_t>(number(field[4])),
                 .group = static_cast<pid_t>(number(field[5])),
                 .name = std::string(stat.substr(open + 1, close - open - 1)),
                 .ended = (field[3] == "Z" || field[3] == "X") && number(field[20]) <= 1,
                 .forked_without_exec = (number(field[9]) & pf_forknoexec) != 0,
                 .threads = number(field[20]),
                 .rss_bytes = number(field[24]) * arch::page_size,
                 .minor_faults = number(field[10]),
                 .start_ns = number(field[22]) * (1'000'000'000 / sysconf(_SC_CLK_TCK))};
}

std::optional<Process> read_process(pid_t pid) { return parse_stat(read(pid, "stat").value_or("")); }

bool thread_has_ended(pid_t thread) {
  const std::string state = status_field(thread, "State");
  return state.empty() || state.front() == 'Z' || state.front() == 'X';
}

std::vector<pid_t> children_of(pid_t parent) {
  std::vector<pid_t> children;
  for (const pid_t thread : threads_of(parent)) {
    const std::string list = read(parent, fmt::format("task/{}/children", thread)).value_or("");
    for (std::string_view rest = list; !rest.empty();) children.push_back(static_cast<pid_t>(number(take_word(rest))));
  }
  return children;
}

std::vector<pid_t> all_processes() { return numbers_in("/proc").value_or(std::vector<int>()); }

std::vector<Process> descendants_of(pid_t ancestor, std::span<const pid_t> except) {
  std::multimap<pid_t, Process> by_parent;
  for (const pid_t pid : all_processes()) {
    if (pid == ancestor || std::ranges::find(except, pid) != except.end()) continue;
    if (const auto process = read_process(pid)) by_parent.emplace(process->parent, *process);
  }
  std::vector<Process> found;
  const auto add_children = [&](pid_t parent) {
    for (auto [child, end] = by_parent.equal_range(parent); child != end; ++child) found.push_back(child->second);
  };
  add_children(ancestor);
  for (size_t visited = 0; visited < found.size();) add_children(found[visited++].pid);
  return found;
}

std::string_view without_deleted_mark(std::string_view path) {
  constexpr std::string_view mark = " (deleted)";
  if (path.ends_with(mark)) path.remove_suffix(mark.size());
  return path;
}

std::filesystem::path executable_of(pid_t pid) { return without_deleted_mark(target_of(path_of(pid, "exe")).native()); }
std::filesystem::path cwd_of(pid_t pid) { return target_of(path_of(pid, "cwd")); }
std::filesystem::path own_executable() { return target_of("/proc/self/exe"); }

std::optional<std::vector<int>> descriptors_of(pid_t pid) { return numbers_in(path_of(pid, "fd")); }

std::optional<uint64_t> descriptor_count(pid_t pid) {
  // Since Linux 6.2 the folder's size is the count, and saves listing it.
  struct stat folder = {};
  if (stat(path_of(pid, "fd").c_str(), &folder) == 0 && folder.st_size > 0) return folder.st_size;
  const auto descriptors = descriptors_of(pid);
  return descriptors ? std::optional(descriptors->size()) : std::nullopt;
}

std::vector<pid_t> threads_of(pid_t pid) { return numbers_in(path_of(pid, "task")).value_or(std::vector<int>()); }

std::optional<BlockedCall> blocked_call_of(pid_t pid, pid_t thread) {
  // The line starts with the number, and ends with the stack pointer and the program counter.
  const std::string text = read(pid, fmt::format("task/{}/syscall", thread)).value_or("");
  const std::string_view line = std::string_view(text).substr(0, text.rfind(' '));
  const size_t word = line.rfind(" 0x");
  if (word == std::string_view::npos) return std::nullopt;
  return BlockedCall{number(line), number(line.substr(word + 3), 16)};
}

std::map<uint64_t, uint64_t> auxiliary_vector_of(pid_t pid) {
  const std::string bytes = read(pid, "auxv").value_or("");
  std::map<uint64_t, uint64_t> values;
  Elf64_auxv_t entry;
  for (size_t at = 0; at + sizeof entry <= bytes.size(); at += sizeof entry) {
    memcpy(&entry, bytes.data() + at, sizeof entry);
    values.emplace(entry.a_type, entry.a_un.a_val);
  }
  return values;
}

int yama_ptrace_scope() {
  int scope = 0;
  std::ifstream("/proc/sys/kernel/yama/ptrace_scope") >> scope;
  return scope;
}

std::optional<uint64_t> cpu_time_ns(pid_t pid) {
  clockid_t clock{};
  timespec time{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0) return std::nullopt;
  return time.tv_sec * 1'000'000'000ULL + time.tv_nsec;
}

}  // namespace tinyprof::proc
