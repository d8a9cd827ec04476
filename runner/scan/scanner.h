// Scans one image for the blocks that no chain of pointers reaches. See docs/scan.md.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "runner/events/heap_events.h"
#include "runner/plan/options.h"
#include "runner/scan/mapping_owners.h"
#include "runner/scan/roots.h"
#include "runner/scan/still_threads.h"
#include "shared/ledger/model/scan_notes.h"

namespace tinyprof::runner {

struct ScanRequest {
  ScanMode mode = ScanMode::leaks;
  ledger::ScanCause cause = ledger::ScanCause::exit;
  ProcessToHold process;
  // These two are asked once the process stands still. The first throws Error if the ledger lacks events.
  std::function<void()> check_ledger;
  std::function<std::vector<Span>(pid_t reader, std::span<const proc::Mapping>)> agent_memory;
};

// The threads, living and ended, of the process that has this code.
std::vector<GlibcThread> glibc_threads_of(const proc::RemoteMemory& memory, const CodeMap& code);

class Scanner {
 public:
  // All must outlive it.
  Scanner(const ledger::ProcessNote& process, uint64_t start_ns, EventStream& events, const CodeMap& code,
          const StackTree& stacks, HeapEvents& heap, ImageSymbolizer& names);

  void add_page_operation(const Record& record, const ledger::Event& event, const StackPath& path) {
    owners_.add_page_operation(record, event, path);
  }

  void expect_python_objects() { has_python_ = true; }

  // Adds the scan's notes to the ledger, and leaves the rest to the symbolizer's thread. Throws the Error NotScanned,
  // whose cause is a clause for EndNote::not_scanned.
  ledger::ScanNote scan(const ScanRequest& request);

 private:
  struct Findings;

  void read_process(const ScanRequest& request, const std::vector<StillThread>& threads, Findings& findings);
  void add_allocators_own_blocks(const SortedBlocks& blocks, std::vector<Root>& roots) const;
  void judge(const ScanRequest& request, Findings& findings);

  const ledger::ProcessNote& process_;
  EventStream& events_;
  const CodeMap& code_;
  const StackTree& stacks_;
  HeapEvents& heap_;
  ImageSymbolizer& names_;
  BuiltInAllocators built_in_;
  MappingOwners owners_;
  uint32_t scans_ = 0;
  bool has_python_ = false;
};

}  // namespace tinyprof::runner
