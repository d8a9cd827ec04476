// The cost `pinned`, which comes from a snapshot and so is not in a Profile.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>
#include <vector>

#include "analyzer/resident/tracker.h"

namespace tinyprof::analyzer {

// For the images of one recording, one after the other.
class PinnedCost {
 public:
  static constexpr std::string_view name = "pinned";
  static constexpr std::string_view meaning = "free but resident heap bytes that share a page with a live block";

  // Without --at, each image is taken at the snapshot, of a few, where most is pinned.
  PinnedCost(const Invocation& invocation, bool by_thread);

  Consumer* consumer_for_next_image();
  // After the replay. Only blocks that were allocated in the window are charged.
  std::vector<Charge> charges(const Ledger& ledger);

  // After the last image. Throws Error if none had such a snapshot.
  void require_snapshot() const;
  // "at exit (1.20 s)", safe for a terminal.
  [[nodiscard]] std::string when() const;
  // For a next command: " --at exit", or nothing.
  [[nodiscard]] const std::string& flag() const { return flag_; }

 private:
  StackIndex label(const Block& block);

  std::vector<At> moments_;
  std::string flag_;
  bool by_thread_;
  std::optional<ResidentTracker> tracker_;
  std::vector<std::pair<StackIndex, uint32_t>> owners_;  // By label.
  absl::flat_hash_map<std::pair<StackIndex, uint32_t>, StackIndex> labels_;
  std::vector<Occasion> occasions_;
  std::optional<Error> failure_;
};

}  // namespace tinyprof::analyzer
