// Finds out from /proc/PID/pagemap which pages are resident. The kernel's shared page of zeros, which a read of
// untouched memory maps, is not in RSS and is left out.
#pragma once

#include <sys/types.h>

#include <optional>
#include <span>
#include <vector>

#include "runner/proc/memory.h"
#include "shared/ledger/spans.h"
#include "shared/support/fd.h"

namespace tinyprof::runner {

class PageMap {
 public:
  explicit PageMap(pid_t pid);

  // False if the file was refused; errno then says why.
  explicit operator bool() const { return static_cast<bool>(file_); }

  // All resident pages, by the PAGEMAP_SCAN request, whose cost follows the page tables and not the address space.
  // The spans in `known` are taken as resident without a look. None before Linux 6.7.
  [[nodiscard]] std::optional<std::vector<ledger::Span>> scan(std::span<const ledger::Span> known = {}) const;

  // For any kernel: appends the resident pages of a mapping from smaps. That takes a word for each page of address
  // space, so in a vast mapping with few resident pages it gives up on those that are far from both ends.
  void locate(const proc::Mapping& mapping, std::vector<ledger::Span>& present) const;

  struct Counts {
    uint64_t anonymous = 0;
    uint64_t mapped = 0;  // Files and shared memory.
  };
  // For any kernel and a small span: its resident bytes. None if the process has gone.
  [[nodiscard]] std::optional<Counts> count(ledger::Span span) const;
  // The resident bytes of a private mapping of a file that are no longer the file's pages. 0 before Linux 6.7.
  [[nodiscard]] uint64_t written_bytes(ledger::Span span) const;

 private:
  bool scan_range(ledger::Span range, std::vector<ledger::Span>& present, uint64_t excluded = 0) const;

  Fd file_;
};

}  // namespace tinyprof::runner
