#include "shared/proc/memory.h"

#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <initializer_list>
#include <utility>

#include "shared/arch/arch.h"
#include "shared/base/text.h"
#include "shared/proc/fields.h"
#include "shared/proc/process.h"

namespace tinyprof::proc {
namespace {

template <class Counters>
using Key = std::pair<std::string_view, uint64_t Counters::*>;

constexpr auto status_keys = std::to_array<Key<Status>>({
    {"VmSize", &Status::size},
    {"VmRSS", &Status::rss},
    {"VmHWM", &Status::peak_rss},
    {"RssAnon", &Status::rss_anon},
    {"RssFile", &Status::rss_file},
    {"RssShmem", &Status::rss_shmem},
    {"VmPTE", &Status::page_tables},
    {"VmSwap", &Status::swap},
    {"HugetlbPages", &Status::hugetlb},
    {"Threads", &Status::threads},
});

constexpr auto page_keys = std::to_array<Key<Pages>>({
    {"Size", &Pages::size},
    {"Rss", &Pages::rss},
    {"Pss", &Pages::pss},
    {"Pss_Anon", &Pages::pss_anon},
    {"Pss_File", &Pages::pss_file},
    {"Pss_Shmem", &Pages::pss_shmem},
    {"Anonymous", &Pages::anonymous},
    {"AnonHugePages", &Pages::anon_huge_pages},
    {"LazyFree", &Pages::lazy_free},
    {"Private_Clean", &Pages::private_clean},
    {"Private_Dirty", &Pages::private_dirty},
    {"Shared_Clean", &Pages::shared_clean},
    {"Shared_Dirty", &Pages::shared_dirty},
    {"Swap", &Pages::swap},
    {"SwapPss", &Pages::swap_pss},
});

void read_counter(std::string_view line, const auto& keys, auto& counters) {
  const std::string_view name = take_until(line, ':');
  for (const auto& [key, member] : keys) {
    if (key == name) counters.*member = number(line);
  }
}

// A counter's name starts with a capital; an address is in lower case.
bool starts_mapping(std::string_view line) {
  return !line.empty() && ((line[0] >= '0' && line[0] <= '9') || (line[0] >= 'a' && line[0] <= 'f'));
}

Mapping parse_mapping(std::string_view line) {
  Mapping mapping;
  mapping.start = number(take_until(line, '-'), 16);
  mapping.end = number(take_word(line), 16);
  mapping.permissions = take_word(line);
  mapping.offset = number(take_word(line), 16);
  take_word(line);  // The device.
  mapping.inode = number(take_word(line));
  skip_blanks(line);
  mapping.path = without_deleted_mark(line);
  return mapping;
}

using Words = std::initializer_list<std::string_view>;

bool contains_any(std::string_view text, Words words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return text.find(word) != std::string_view::npos; });
}

bool ends_with_any(std::string_view text, Words words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return text.ends_with(word); });
}

}  // namespace

MappingKind kind_of_mapping(std::string_view path, std::string_view program) {
  using enum MappingKind;
  if (path.empty()) return anonymous;
  if (path == program) return executable;
  if (path == "[heap]") return heap;
  if (path.starts_with("[stack")) return stack;
  if (path.starts_with("/SYSV")) return shared_surface_candidate;

  std::string lower(path);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (path.starts_with("/dev/shm/") || contains_any(path, {"memfd:"})) {
    return contains_any(lower, {"wayland", "x11", "slint", "softbuffer"}) ? shared_surface_candidate : shared_memory;
  }
  if (path.starts_with("[anon_shmem")) return shared_memory;
  if (path.starts_with("[anon")) return anonymous;
  if (path.starts_with('[')) return kernel_mapping;

  const std::string_view name = without_folder(lower);
  if (ends_with_any(name, {".ttf", ".ttc", ".otf", ".otc"})) return font_file;
  if (ends_with_any(name, {".db", ".sqlite", ".sqlite3", "-wal", "-shm"})) return database_file;
  if (name.ends_with(".so") || contains_any(name, {".so."})) return shared_library;
  return other_file;
}

Status parse_status(std::string_view text) {
  Status status;
  while (!text.empty()) read_counter(take_until(text, '\n'), status_keys, status);
  return status;
}

std::vector<Mapping> parse_smaps(std::string_view text) {
  std::vector<Mapping> mappings;
  while (!text.empty()) {
    const std::string_view line = take_until(text, '\n');
    if (starts_mapping(line)) {
      mappings.push_back(parse_mapping(line));
    } else if (!mappings.empty()) {
      read_counter(line, page_keys, mappings.back().pages);
    }
  }
  return mappings;
}

std::optional<Status> read_status(pid_t pid) {
  Status status = parse_status(read(pid, "status").value_or(""));
  if (status.size == 0) return std::nullopt;  // A zombie has a status, but no memory.
  // gVisor gives only the sum.
  if (status.rss != 0 && status.rss_anon + status.rss_file + status.rss_shmem == 0) {
    for (const Mapping& mapping : read_smaps(pid).value_or(std::vector<Mapping>()))
      (mapping.permissions.ends_with('s') ? status.rss_shmem
       : mapping.pages.anonymous != 0     ? status.rss_anon
                                          : status.rss_file) += mapping.pages.rss;
    status.rss = std::max(status.rss, status.rss_anon + status.rss_file + status.rss_shmem);
  }
  return status;
}

uint64_t resident_bytes(pid_t pid) {
  std::array<char, 128> buffer;
  const ssize_t count = ::read(open(pid, "statm").get(), buffer.data(), buffer.size());
  std::string_view pages(buffer.data(), std::max<ssize_t>(count, 0));
  take_word(pages);
  return number(pages) * arch::page_size;
}

std::optional<Pages> read_rollup(pid_t pid) {
  const std::vector<Mapping> whole = parse_smaps(read(pid, "smaps_rollup").value_or(""));
  return whole.empty() ? std::nullopt : std::optional(whole.front().pages);
}

std::optional<std::vector<Mapping>> read_smaps(pid_t pid) {
  std::vector<Mapping> mappings = parse_smaps(read(pid, "smaps").value_or(""));
  if (mappings.empty()) return std::nullopt;
  return mappings;
}

bool share_address_space(pid_t one, pid_t other) { return syscall(SYS_kcmp, one, other, KCMP_VM, 0, 0) == 0; }

std::optional<std::vector<Mapping>> read_maps(pid_t pid) {
  const std::optional<std::string> text = read(pid, "maps");
  return text ? std::optional(parse_smaps(*text)) : std::nullopt;
}

}  // namespace tinyprof::proc
