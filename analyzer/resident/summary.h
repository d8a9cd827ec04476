// Resident memory in brief, for the overview.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/resident/tracker.h"

namespace tinyprof::analyzer {

struct ResidentSummary {
  // A tracker that adds little to a replay, for of().
  static ResidentTracker tracker() {
    return ResidentTracker({At::peak(), At::widest()}, ResidentTracker::Blocks::large);
  }
  // None if the ledger has no samples.
  static std::optional<ResidentSummary> of(const ResidentTracker& tracker);

  // One value for each step of another timeline.
  [[nodiscard]] std::vector<uint64_t> rss_during(const Timeline& other) const;

  Timeline rss;
  bool whole = true;   // No sample lies outside the window.
  std::string reason;  // One sentence, safe for a terminal. Empty unless RSS and the heap differ much.
  std::string flags;   // That make `resident` show the same snapshot.
  uint64_t snapshot_seq = 0;
};

}  // namespace tinyprof::analyzer
