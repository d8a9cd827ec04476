// Decides when a process is sampled and when its pages are worth a snapshot. It only does arithmetic.
//
// The aim is a snapshot within 10% of the highest RSS, for about 2% of one processor. Times are nanoseconds since
// the image began, and sizes are bytes.
#pragma once

#include <cstdint>

#include "runner/base/time_budget.h"
#include "shared/protocol/layout.h"

namespace tinyprof::runner {

class SnapshotSchedule {
 public:
  // `before_fall` is a high from which memory is about to fall.
  enum class Due : uint8_t { nothing, high, before_fall, periodic };

  // With `has_agent`, releases and the exit are announced, so snapshots while RSS rises are needed only in case the
  // process is killed.
  explicit SnapshotSchedule(bool has_agent) : has_agent_(has_agent), highs_(has_agent ? 150 : 50) {}

  // For a command that may end within milliseconds and announces nothing, and for an attach.
  void poll_at_once();
  // Is told each reading of RSS. `images` are being sampled in all.
  Due polled(uint64_t age, uint64_t rss, uint64_t images);
  [[nodiscard]] uint64_t next_poll() const { return next_poll_; }

  // Whether to take a snapshot before a call that gives back up to `bytes`.
  bool before_release(uint64_t age, uint64_t rss, uint64_t peak_rss, uint64_t bytes);
  // How much the agent may give back before it asks again.
  [[nodiscard]] uint64_t release_allowance() const { return allowance_; }
  // For a process that cannot be read: the agent need never wait.
  void allow_any_release();
  // Whether to take one now that the live heap has begun to fall from a new high.
  [[nodiscard]] bool at_heap_peak(uint64_t age, uint64_t rss, uint64_t anonymous) const;

  // Whether the process is young and small, like each of a build's thousands. Such a process gets the fewest snapshots.
  [[nodiscard]] static bool is_young_and_small(uint64_t age, uint64_t anonymous);
  // Whether the process has run long enough to pay for reading smaps at this RSS.
  [[nodiscard]] static bool affords_counters(uint64_t age, uint64_t rss);
  void snapshot_taken(Due why, uint64_t age, uint64_t rss, uint64_t cost);

 private:
  bool has_agent_;
  bool eager_ = false;
  TimeBudget highs_;
  TimeBudget before_falls_{300};
  TimeBudget periodic_{600};
  uint64_t next_poll_ = 5'000'000;
  uint64_t last_poll_ = 0;
  uint64_t polled_rss_ = 0;
  uint64_t best_rss_ = 0;  // The highest of any snapshot.
  uint64_t snapshot_rss_ = 0;
  uint64_t snapshot_age_ = 0;
  uint64_t allowance_ = protocol::first_release_allowance;
};

}  // namespace tinyprof::runner
