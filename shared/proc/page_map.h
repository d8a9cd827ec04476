// Finds out from /proc/PID/pagemap which pages are resident. The kernel's shared page of zeros, which a read of
// untouched memory maps, is not in RSS and is left out.
#pragma once

#include <sys/types.h>

#include <optional>
#include <span>
#include <vector>

#include "shared/base/fd.h"
#include "shared/base/spans.h"
#include "shared/proc/memory.h"

namespace tinyprof::proc {

class PageMap {
 public:
  explicit PageMap(pid_t pid);

  // False if the file was refused; errno then says why.
  explicit operator bool() const { return static_cast<bool>(file_); }

  // All resident pages, by the PAGEMAP_SCAN request, whose cost follows the page tables and not the address space.
  // The spans in `known` are taken as resident without a look. None before Linux 6.7.
  [[nodiscard]] std::optional<std::vector<Span>> scan(std::span<const Span> known = {}) const;

  // For any kernel: appends the resident pages of a mapping from smaps. That takes a word for each page of address
  // space, so in a vast mapping with few resident pages it gives up on those that are far from both ends.
  void locate(const Mapping& mapping, std::vector<Span>& present) const;

  // The pages that hold the process's own data, resident or swapped out: its anonymous pages, which include those that
  // it has written in a private mapping of a file, and any page in `shared`. The first needs Linux 6.7, and the second
  // the mappings from smaps. None if they cannot be told.
  [[nodiscard]] std::optional<std::vector<Span>> scan_for_data(std::span<const Span> shared) const;
  [[nodiscard]] std::optional<std::vector<Span>> locate_data(std::span<const Mapping> mappings,
                                                             std::span<const Span> shared) const;

  struct Counts {
    uint64_t anonymous = 0;
    uint64_t mapped = 0;  // Files and shared memory.
  };
  // For any kernel and a small span: its resident bytes. None if the process has gone.
  [[nodiscard]] std::optional<Counts> count(Span span) const;
  // The resident bytes of a private mapping of a file that are no longer the file's pages. 0 before Linux 6.7.
  [[nodiscard]] uint64_t written_bytes(Span span) const;
  // The guard regions (MADV_GUARD_INSTALL) in a span, which no list of mappings shows. None before Linux 6.15.
  [[nodiscard]] std::vector<Span> guards(Span span) const;

 private:
  bool scan_range(Span range, std::vector<Span>& present, uint64_t wanted, uint64_t excluded = 0) const;
  bool each_word(Span span, auto visit) const;

  Fd file_;
};

}  // namespace tinyprof::proc
