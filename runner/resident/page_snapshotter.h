// Takes snapshots of one process's pages.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "runner/glibc/thread_lists.h"
#include "shared/base/spans.h"
#include "shared/ledger/model/resident_notes.h"
#include "shared/proc/memory.h"
#include "shared/proc/page_map.h"

namespace tinyprof::runner {

// The kernel takes about 7 ms for each resident GiB to write smaps, and 2 ms to scan the page map.
enum class Depth : uint8_t {
  growth,    // Scans only what was not resident the last time, and all if RSS shows that pages have gone since.
  pages,     // Scans all.
  counters,  // Reads smaps too. A kernel that cannot scan always needs this.
};

// The anonymous bytes that another process has too, from smaps.
std::optional<uint64_t> read_shared_anonymous(pid_t reader);

class PageSnapshotter {
 public:
  struct Result {
    std::optional<ledger::Snapshot> snapshot;  // None if the process has gone, or its mappings were refused.
    std::optional<uint64_t> pss;
    std::vector<ledger::MappedFile> files;  // The largest.
    std::vector<ledger::RefusalNote> refusals;
  };

  // With `find_stacks`, asks glibc and the kernel where each thread's stack is.
  explicit PageSnapshotter(bool find_stacks) : find_stacks_(find_stacks) {}

  // `reader` is any living thread of the process.
  Result take(pid_t reader, const proc::Status& status, Depth depth);

  // Notes the anonymous memory that exists now as older than the ledger.
  void note_initial(pid_t reader);
  // Notes which of it is resident now, so that snapshots can tell what is first touched later.
  void note_initial_pages(pid_t reader, const proc::Status& status, bool forked);
  // As on a kernel before 6.7.
  void disable_scanning() { can_scan_ = false; }

 private:
  std::optional<std::vector<Span>> scan(pid_t reader, const proc::PageMap& page_map, Depth depth);

  bool find_stacks_;
  bool has_had_threads_ = false;
  std::optional<ThreadLists> thread_lists_;  // Looked for once, when there is a second thread.
  bool can_scan_ = true;
  std::vector<Span> long_runs_;  // Of the last scan.
  std::vector<Span> initial_;
  std::vector<Span> initial_private_;
  std::vector<Span> initially_absent_;  // The part of `initial_` that was not resident.
};

}  // namespace tinyprof::runner
