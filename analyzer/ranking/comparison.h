// Measures whole recordings by function, and finds what changed between two of them.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "analyzer/ranking/leak_filter.h"
#include "analyzer/ranking/ranking.h"

namespace tinyprof::analyzer {

// What `diff` and `check --baseline` compare: the costs of --by, or else peak, leaked, calls and bytes.
std::vector<Cost> compared_costs(const Invocation& invocation);

struct Measurement {
  // Replays every image of the recording that `argument` names. Throws Error.
  Measurement(const Invocation& invocation, std::string_view argument, std::span<const Cost> costs);

  Analysis analysis;
  LeakFilter leaks;
  Costs totals;                       // Sums, but for the peak, which is the largest of any image.
  std::map<Cost, Ranking> functions;  // Sums.
  Ranking largest_peak;               // Of that one image.
};

struct Change {
  Place place;  // Where it is now, unless it has gone.
  Costs before;
  Costs after;

  [[nodiscard]] bool grew(Cost cost) const { return after[cost] > before[cost]; }
  [[nodiscard]] uint64_t distance(Cost cost) const {
    return std::max(before[cost], after[cost]) - std::min(before[cost], after[cost]);
  }
  // "+1.5 MiB", or empty for no change.
  [[nodiscard]] std::string text(Cost cost) const;
  // COST_before, COST_after and COST_delta.
  void add_fields(Row& row, Cost cost) const;
};

// The functions whose costs differ, first those that changed by the largest shares of the totals.
std::vector<Change> changes_between(const Measurement& before, const Measurement& after, std::span<const Cost> costs);

// Analysis::write_caveats, saying which of two recordings they are about.
void write_caveats_of(std::string_view side, const Analysis& analysis, const Invocation& invocation);

}  // namespace tinyprof::analyzer
