// The costs `resident` and `pinned`, which come from a snapshot of an image's pages.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <vector>

#include "analyzer/costs/accumulator.h"
#include "analyzer/resident/tracker.h"

namespace tinyprof::analyzer {

// For one replay. Only the blocks and mappings of the window are charged.
class SnapshotCosts {
 public:
  // With no moment, `resident` is taken at the peak of RSS, and `pinned` at whichever of a few snapshots has most.
  SnapshotCosts(const std::optional<At>& at, std::span<const Cost> costs, Split split);
  SnapshotCosts(const SnapshotCosts&) = delete;

  Consumer& consumer() { return tracker_; }

  // After the replay: fills the cost into the rows of a profile with the same split, and gives the snapshot that it is
  // from. None if there is no such snapshot.
  std::optional<SnapshotInfo> charge(Cost cost, Profile& profile);
  // Whether `pinned` cannot be charged because an allocator's size classes are not known.
  [[nodiscard]] bool lacks_rounding() const;

 private:
  using Owner = std::pair<StackIndex, uint32_t>;  // A stack, and StackCosts::thread.

  StackIndex label(const Threads& threads, const Block& block);
  [[nodiscard]] std::optional<Breakdown> breakdown_for(Cost cost) const;

  std::vector<At> moments_;
  Split split_;
  ResidentTracker tracker_;
  std::vector<Owner> owners_{Owner{}};  // By label.
  absl::flat_hash_map<Owner, StackIndex> labels_;
};

}  // namespace tinyprof::analyzer
