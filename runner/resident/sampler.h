// Records the resident memory of one process image, as notes in its ledger.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "runner/resident/fork_sharing.h"
#include "runner/resident/page_snapshotter.h"
#include "runner/resident/profiler_memory.h"
#include "runner/resident/snapshot_schedule.h"
#include "shared/metrics/rss_history.h"

namespace tinyprof::runner {

// A snapshot is read against the events before it in the ledger. A `waiter` is the program's thread that waits until
// the call returns, or 0. Nothing here fails because the process has gone.
class MemorySampler {
 public:
  using Write = std::function<void(ledger::Note)>;
  using Clock = std::function<uint64_t()>;  // The time that a note gets in the ledger if it is written now.

  // `sees_heap`: the agent reports page operations and waits before releases. After an exec, it waits now.
  MemorySampler(pid_t pid, const ledger::ProcessNote& process, bool sees_heap, Write write, Clock clock);

  // Of exactly the notes that have been written. The caller tells its copy when the image ended.
  [[nodiscard]] const ledger::RssHistory& history() const { return history_; }

  // From here on, reads only the kernel's totals and never walks the pages, which takes milliseconds for a compiler.
  void keep_to_totals() { totals_only_ = true; }

  // Does what is due, and gives the monotonic time of the next call. `images` are being sampled in all.
  // The process is ahead of its ledger, so the notes wait until the events up to now have been written.
  uint64_t poll(uint64_t now, uint64_t images);
  void caught_up();
  // Reads RSS between polls, and writes nothing. None if the process has not run since the last call, which takes less
  // to find out, or is not to be read. `pid` is in the runner's namespace.
  std::optional<uint64_t> probe_rss(pid_t pid);
  // Writes a sample now, if RSS has risen since the last.
  void sample_growth();
  // Just after the mark's own note.
  void at_mark(const std::string& name, uint32_t waiter);
  // For an exit, an exec or a detach. Pauses, as the pid may name another image from here on.
  void at_end(ledger::SnapshotCause how, uint32_t waiter);
  void pause();
  void resume() { paused_ = false; }

  // The waiter is about to give up to this much back to the kernel.
  void before_release(uint64_t bytes, uint32_t waiter);
  [[nodiscard]] uint64_t release_allowance() const { return schedule_.release_allowance(); }
  // The live heap has begun to fall from a new high. RSS may stay high, but a snapshot can attribute it to the peak's
  // blocks only now.
  void at_heap_peak();

  void add_profiler_memory(uint64_t start, uint64_t bytes);
  [[nodiscard]] const ProfilerMemory& profiler_memory() const { return profiler_; }

 private:
  // What has been read and not yet written.
  struct Reading {
    ledger::SampleNote sample;
    std::vector<ledger::RefusalNote> refusals;
    std::optional<ledger::Snapshot> snapshot;
  };

  [[nodiscard]] uint64_t age() const;
  std::optional<proc::Status> read_status(bool at_end = false);
  [[nodiscard]] bool is_worth_keeping(const proc::Status& status, uint64_t age) const;
  bool measure_sharing(const proc::Status& status, uint64_t images);
  Reading& add_sample(const proc::Status& status, std::optional<uint64_t> pss = {});
  void write(Reading& reading);
  [[nodiscard]] Depth depth_for(const proc::Status& status, SnapshotSchedule::Due why, ledger::SnapshotCause cause,
                                uint32_t waiter) const;
  void snapshot(const proc::Status& status, SnapshotSchedule::Due why, ledger::SnapshotCause cause, uint32_t waiter);

  pid_t pid_;
  pid_t reader_;        // The thread whose /proc files are read: the first, until that ends.
  pid_t vfork_parent_;  // Until it is certain that this process has memory of its own. Otherwise 0.
  Write write_;
  Clock clock_;
  std::vector<Reading> pending_;
  ledger::RssHistory history_;
  uint64_t start_;
  SnapshotSchedule schedule_;
  PageSnapshotter snapshotter_;
  ProfilerMemory profiler_;
  std::optional<ForkSharing> fork_;
  bool wants_initial_;
  bool paused_ = false;
  bool totals_only_ = false;
  bool has_been_read_ = false;            // Since the last call of caught_up().
  std::optional<uint64_t> last_seen_ns_;  // None once the ledger says when the image was last there.
  ledger::SampleNote last_sample_;
  uint64_t last_sample_age_ = 0;
  std::optional<uint64_t> probed_cpu_ns_;
  uint64_t highest_rss_ = 0;  // Of the samples.
  TimeBudget total_{1};       // Only counts.
  TimeBudget descriptor_budget_{500};
  TimeBudget pss_budget_{1000};
  TimeBudget sharing_budget_{1000};
  uint64_t last_pss_age_ = 0;
  std::set<size_t> marks_;  // Hashes of their names.
  TimeBudget repeated_marks_{100};
  std::set<std::string> refused_;
};

}  // namespace tinyprof::runner
