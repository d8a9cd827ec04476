// What `diff` finds between two recordings, for its text, its rows and its page.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/commands/compare/commands.h"
#include "analyzer/commands/compare/comparison.h"

namespace tinyprof::analyzer {

struct HeapDiff {
  // Is given each stack's share of the costs, as a TreeProfiler's charger is.
  using Observer = std::function<void(bool is_after, const ImageProfile&, SiteFinder&, std::span<const Cost>)>;
  // Replays both sides. Throws Error.
  explicit HeapDiff(const DiffOptions& options, const Observer& observer = {});

  struct TotalCells {
    std::optional<Cost> cost;  // None for the peak of RSS.
    std::string name;
    std::string before;
    std::string after;
    std::string change;
    std::string growth;
    bool is_noise = false;
  };
  [[nodiscard]] std::vector<TotalCells> total_cells() const;

  Measurement before;
  Measurement after;
  std::vector<Cost> costs;
  Change totals;
  std::vector<Change> changes;
  std::optional<std::array<uint64_t, 2>> rss;  // Its peak, before and after.
  bool rss_changed = false;                    // By more than its noise.
  bool lost_is_unknown = false;                // On one side at least, so that it is not among `costs`.
};

}  // namespace tinyprof::analyzer
