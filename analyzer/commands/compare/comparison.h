// Measures whole recordings by function, and finds what changed between two of them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "analyzer/attribution/ranking.h"
#include "analyzer/figures/recording_sum.h"

namespace tinyprof::analyzer {

struct Measurement {
  // Is given each stack's share of the costs, as a TreeProfiler's charger is.
  using Observer = std::function<void(const ImageProfile&, SiteFinder&, std::span<const Cost>)>;
  // Replays every image. Only with `for_baseline` are `largest_peak` and the threads' share of `possible` measured.
  // Throws Error.
  Measurement(const Query& query, std::span<const Cost> costs, bool for_baseline = false, Observer observer = {});
  Measurement(const Measurement&) = delete;

  // These three are of the first recording, which for `check` is the only one.
  [[nodiscard]] const Analysis& analysis() const { return tree.analysis(); }
  [[nodiscard]] const TreeFigures& figures() const { return tree.figures(); }
  [[nodiscard]] bool is_tree() const { return figures().images.size() > 1; }
  [[nodiscard]] Costs totals() const { return sum.totals(); }
  // The sampling error of a total, or 0.
  [[nodiscard]] uint64_t margin(Cost cost, uint64_t estimate) const;

  std::map<Cost, Ranking> lines;
  Ranking largest_peak;  // Of the image with the largest.
  RecordingSum sum;
  TreeProfiler& tree = sum.trees().front();

  // What other scheduling of the same work could give. See scheduling.h.
  struct Possible {
    uint64_t largest_peak = 0;
    uint64_t peak = 0;
    uint64_t rss = 0;
  };
  Possible possible;  // Of the first recording.
};

// How far the peak of RSS, or a cost that is a part of it, may rise between runs of one program.
uint64_t rss_noise(const Measurement& lower, const Measurement& higher);

// As growth_cell. Empty from a negative value, of which a percentage would have the wrong sign.
std::string growth_text(Cost cost, uint64_t before, uint64_t after);

using SitesByCost = std::map<Cost, std::vector<Site>>;

// Tells which places of two recordings are one function, though the program may have been rebuilt in between.
class ComparableNames {
 public:
  ComparableNames(const SitesByCost& before, const SitesByCost& after);
  ComparableNames(const Measurement& before, const Measurement& after, std::span<const Cost> costs);

  // An offset means nothing once its module is rebuilt, and neither does an address outside every module, so such a
  // place is renamed to stand for all of that code.
  std::string key_of(Place& place) const;

 private:
  std::set<std::string> unchanged_;  // The ids of the modules that are the same build in both, or are in only one.
};

struct Change {
  Place place;  // Where it is now, unless it has gone. Its line is the one that changed most.
  Costs before;
  Costs after;

  [[nodiscard]] __int128 delta(Cost cost) const { return number_of(cost, after[cost]) - number_of(cost, before[cost]); }
  [[nodiscard]] bool grew(Cost cost) const { return delta(cost) > 0; }
  [[nodiscard]] uint64_t distance(Cost cost) const { return magnitude(delta(cost)); }
  // "+1.5 MiB", or empty for no change.
  [[nodiscard]] std::string text(Cost cost) const;
  // COST_before, COST_after and COST_delta.
  void add_fields(Row& row, Cost cost) const;
};

// The functions whose costs differ, first those that changed by the largest shares of the totals.
std::vector<Change> changes_between(const Measurement& before, const Measurement& after, std::span<const Cost> costs);
// The same for the peaks of their largest images.
std::vector<Change> changes_of_largest_peak(const Measurement& before, const Measurement& after);

}  // namespace tinyprof::analyzer
