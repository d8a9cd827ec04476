// Finds how much of a process's RSS is the agent's: its code and data, its rings, and its state for each thread.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <vector>

#include "runner/base/time_budget.h"
#include "runner/resident/anonymous_memory.h"
#include "shared/base/spans.h"
#include "shared/ledger/model/resident_notes.h"
#include "shared/proc/memory.h"

namespace tinyprof::runner {

// The agent's memory among the mappings. `statics` are the modules' zero-filled data. With `many_threads`, it reads the
// rings' headers, since a thread may have started that the collector has not heard of yet.
std::vector<Span> agent_spans(std::span<const proc::Mapping> mappings, std::span<const Span> statics,
                              const AnonymousMemoryClassifier& classifier, bool many_threads);

class ProfilerMemory {
 public:
  // The agent's private memory for one group of threads. Each group has one slot of rings.
  void add_thread_state(Span span);

  // Adds the threads' state to the snapshot's `profiler`, and counts from the snapshot.
  ledger::ProfilerBytes count_in(ledger::Snapshot& snapshot, const ledger::SampleNote& sample);
  // For a sample with no snapshot. Looks at the agent's pages if that is due and there is time, and otherwise
  // estimates.
  ledger::ProfilerBytes count(pid_t reader, const ledger::SampleNote& sample, uint64_t age);
  // Errs on the high side, so that the profiler's growth never makes a peak.
  [[nodiscard]] ledger::ProfilerBytes estimate(const ledger::SampleNote& sample) const;
  // All of the agent's memory among a process's mappings.
  [[nodiscard]] std::vector<Span> spans_in(pid_t reader, std::span<const proc::Mapping> mappings,
                                           bool many_threads = false) const;

 private:
  [[nodiscard]] bool has_more_threads(const ledger::SampleNote& sample) const;
  void measure(pid_t reader, const ledger::SampleNote& sample);
  void remember(ledger::ProfilerBytes bytes, const ledger::SampleNote& sample);

  std::vector<Span> thread_state_;
  uint64_t groups_ = 0;
  std::vector<Span> spans_;  // All of the agent's, as last found.
  TimeBudget for_new_threads_{200};
  TimeBudget routine_{2000};

  // At the last measurement.
  ledger::ProfilerBytes measured_;
  uint64_t groups_measured_ = 0;
  uint64_t most_threads_ = 0;
  uint64_t anonymous_ = 0;
  uint64_t shared_memory_ = 0;
};

}  // namespace tinyprof::runner
