#include "runner/scan/process_memory.h"

#include <cstring>

#include "shared/arch/arch.h"
#include "shared/base/error.h"
#include "shared/freestanding/saturating.h"
#include "shared/proc/page_map.h"
#include "shared/proc/process.h"

namespace tinyprof::runner {
namespace {

[[noreturn]] void throw_ended() { throw Error("ImageGone", "it ended before the scan was over"); }

[[noreturn]] void throw_unreadable(pid_t reader, std::string_view file) {
  const int error = errno;
  if (!proc::read_status(reader)) throw_ended();
  throw Error("Unreadable", std::string("its memory may not be read (/proc/PID/").append(file) + ": " +
                                strerror(error) + "), as when it has changed its user or is not dumpable");
}

// A private mapping can hold a pointer only in the pages that have been written. A shared one can anywhere, but a read
// of a device's memory may be a command to the device.
bool is_shared_data(const proc::Mapping& mapping) {
  if (!mapping.permissions.ends_with('s')) return false;
  const std::string& path = mapping.path;
  if (path.empty() || path == "/dev/zero" || path == "anon_inode:[io_uring]") return true;
  for (const char* memory : {"/dev/shm/", "/dev/hugepages/", "/memfd:", "/SYSV", "[anon_shmem:"}) {
    if (path.starts_with(memory)) return true;
  }
  return mapping.permissions.starts_with("rw") && path.starts_with('/') && !path.starts_with("/dev/") &&
         !path.starts_with("/sys/");
}

// With no page map, each mapping that has any resident page is read whole. That makes the others resident, so it is
// done only if they are few.
std::vector<Span> data_by_counters(pid_t reader) {
  constexpr uint64_t most_untouched_bytes = 256 << 20;
  std::vector<Span> data;
  uint64_t untouched = 0;
  for (const proc::Mapping& mapping : proc::read_smaps(reader).value_or(std::vector<proc::Mapping>())) {
    const bool is_private_data =
        mapping.permissions.ends_with('p') && (mapping.inode == 0 || mapping.permissions[1] == 'w');
    if (mapping.pages.rss + mapping.pages.swap == 0 || !(is_private_data || is_shared_data(mapping))) continue;
    append(data, {mapping.start, mapping.end});
    untouched += excess(mapping.end - mapping.start, mapping.pages.rss << 10);
  }
  if (untouched <= most_untouched_bytes) return data;
  throw Error("Unreadable",
              "this kernel has no /proc/PID/pagemap, so a scan would make much untouched memory resident");
}

}  // namespace

ProcessMemory::ProcessMemory(pid_t reader) : reader_(reader), remote_(proc::open(reader, "mem")) {
  if (!remote_) throw_unreadable(reader, "mem");
  const proc::PageMap page_map(reader);
  if (!page_map && errno != ENOENT) throw_unreadable(reader, "pagemap");
  mappings_ = proc::read_maps(reader).value_or(std::vector<proc::Mapping>());
  if (mappings_.empty()) throw_unreadable(reader, "maps");
  std::vector<Span> shared;
  for (const proc::Mapping& mapping : mappings_) {
    if (is_shared_data(mapping)) append(shared, {mapping.start, mapping.end});
  }
  auto written = page_map ? page_map.scan_for_data(shared) : data_by_counters(reader);
  if (!written) written = page_map.locate_data(proc::read_smaps(reader).value_or(std::vector<proc::Mapping>()), shared);
  if (!written || written->empty()) throw_unreadable(reader, "pagemap");
  written_ = std::move(*written);
}

const proc::Mapping* ProcessMemory::mapping_at(uint64_t address) const {
  const auto mapping = std::ranges::upper_bound(mappings_, address, {}, &proc::Mapping::end);
  return mapping != mappings_.end() && mapping->start <= address ? &*mapping : nullptr;
}

void ProcessMemory::check_still_there() const {
  // The file is empty once the address space has gone. Until then, a read of address 0 is an error.
  if (char byte = 0; remote_.read_some(0, &byte, 1) == 0) throw_ended();
}

// Returns where to go on: in the window, or past memory that is not to be read.
uint64_t ProcessMemory::fill_window(uint64_t address, uint64_t end, uint64_t wanted_until) {
  const auto run = std::ranges::upper_bound(written_, address, {}, &Span::end);
  if (run == written_.end() || run->start >= end) return end;
  address = std::max(address, run->start);
  const uint64_t start = arch::page_floor(address);
  const uint64_t stop = std::min({run->end, start + window_bytes, arch::page_ceil(std::max(end, wanted_until))});
  const ssize_t got = remote_.read_some(start, &buffer_[0], stop - start);
  if (got == 0) throw_ended();
  window_ = {start, start + std::max<ssize_t>(got, 0)};
  // The kernel refuses some pages even to a debugger, such as guard pages and secret memory.
  return got < 0 ? start + arch::page_size : address;
}

}  // namespace tinyprof::runner
