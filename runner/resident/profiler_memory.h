// Finds how much of a process's RSS is the agent's: its code and data, its rings, and its state for each thread.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <vector>

#include "runner/proc/memory.h"
#include "runner/resident/budget.h"
#include "shared/ledger/spans.h"

namespace tinyprof::runner {

// The agent's library and rings among the mappings, and its zero-filled data among `statics`.
std::vector<ledger::Span> agent_spans(std::span<const proc::Mapping> mappings, std::span<const ledger::Span> statics);

class ProfilerMemory {
 public:
  // The agent's private memory for one group of threads. Each group has one slot of rings.
  void add_thread_state(ledger::Span span);

  // Adds the threads' state to the snapshot's `profiler`, and counts from the snapshot.
  ledger::ProfilerBytes count_in(ledger::Snapshot& snapshot, const ledger::SampleNote& sample);
  // For a sample with no snapshot. Looks at the agent's pages if that is due and there is time, and otherwise estimates.
  ledger::ProfilerBytes count(pid_t reader, const ledger::SampleNote& sample, uint64_t age);
  // Errs on the high side, so that the profiler's growth never makes a peak.
  [[nodiscard]] ledger::ProfilerBytes estimate(const ledger::SampleNote& sample) const;

 private:
  [[nodiscard]] bool has_more_threads(const ledger::SampleNote& sample) const;
  void measure(pid_t reader, const ledger::SampleNote& sample);
  void find_mappings(pid_t reader);
  void remember(ledger::ProfilerBytes bytes, const ledger::SampleNote& sample);

  std::vector<ledger::Span> thread_state_;
  uint64_t groups_ = 0;
  std::vector<ledger::Span> mapped_;  // The library and the rings,
  std::vector<ledger::Span> data_;    // and the zero-filled data,
  uint64_t groups_mapped_ = 0;        // when there were this many groups.
  Budget for_new_threads_{200};
  Budget routine_{2000};

  // At the last measurement.
  ledger::ProfilerBytes measured_;
  uint64_t groups_measured_ = 0;
  uint64_t most_threads_ = 0;
  uint64_t anonymous_ = 0;
  uint64_t shared_memory_ = 0;
};

}  // namespace tinyprof::runner
