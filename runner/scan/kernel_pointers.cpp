#include "runner/scan/kernel_pointers.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstring>
#include <map>

#include "runner/base/own_filters.h"
#include "shared/proc/fields.h"
#include "shared/proc/process.h"

namespace tinyprof::runner {
namespace {

void add_hex_after(std::string_view text, std::string_view mark, std::vector<uint64_t>& values) {
  for (size_t at = 0; (at = text.find(mark, at)) != std::string_view::npos;) {
    values.push_back(proc::number(text.substr(at += mark.size()), 16));
  }
}

// tee copies what a pipe holds, and takes none of it.
void add_pipe_words(pid_t reader, int descriptor, std::vector<uint64_t>& words) {
  const Fd pipe = proc::open(reader, fmt::format("fd/{}", descriptor), O_RDONLY | O_NONBLOCK);
  int ends[2];
  if (!pipe || pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0) return;
  const Fd from(ends[0]);
  const Fd into(ends[1]);
  const int capacity = fcntl(pipe.get(), F_GETPIPE_SZ);
  fcntl(into.get(), F_SETPIPE_SZ, capacity);
  std::string bytes(std::max<ssize_t>(tee(pipe.get(), into.get(), capacity, SPLICE_F_NONBLOCK), 0), '\0');
  size_t size = 0;
  for (ssize_t got = 0; (got = read(from.get(), bytes.data() + size, bytes.size() - size)) > 0;) size += got;
  // Messages may have any length, so a pointer may stand at any offset.
  for (size_t at = 0; at + sizeof(uint64_t) <= size; ++at) memcpy(&words.emplace_back(), &bytes[at], sizeof(uint64_t));
}

bool hides_requests(const std::string& info) {
  const auto number = [&](std::string_view name, int base = 10) {
    return proc::number(proc::field_in(info, name), base);
  };
  const std::string mask = proc::field_in(info, "SqMask");
  const uint64_t entries = proc::number(mask.starts_with("0x") ? mask.substr(2) : mask, 16) + 1;
  const bool some_wait = number("SqHead") > number("CqTail") || info.find("PollList:\n  op=") != std::string::npos;
  return some_wait && number("SqHead") > entries;
}

}  // namespace

KernelPointers kernel_pointers_of(pid_t reader) {
  KernelPointers pointers;
  std::map<std::string, std::vector<int>> pipes;
  const auto info_of = [&](int descriptor) {
    return proc::read(reader, fmt::format("fdinfo/{}", descriptor)).value_or("");
  };
  for (const int descriptor : proc::descriptors_of(reader).value_or(std::vector<int>())) {
    const std::string target = proc::target_of(proc::path_of(reader, fmt::format("fd/{}", descriptor)));
    if (target == "anon_inode:[eventpoll]") add_hex_after(info_of(descriptor), " data:", pointers.epoll_data);
    if (target == "anon_inode:[io_uring]") pointers.some_are_hidden |= hides_requests(info_of(descriptor));
    if (target.starts_with("pipe:")) pipes[target].push_back(descriptor);
  }
  for (const auto& [name, descriptors] : pipes) {
    const auto is_read_end = [&](int descriptor) {
      return (proc::number(proc::field_in(info_of(descriptor), "flags"), 8) & O_ACCMODE) == O_RDONLY;
    };
    if (descriptors.size() < 2) continue;
    const auto read_end = std::ranges::find_if(descriptors, is_read_end);
    if (read_end != descriptors.end() && own_filters_allow_tee())
      add_pipe_words(reader, *read_end, pointers.pipe_words);
  }
  // The lines are "signal: NUMBER/VALUE".
  add_hex_after(proc::read(reader, "timers").value_or(""), "/", pointers.timer_values);
  return pointers;
}

}  // namespace tinyprof::runner
