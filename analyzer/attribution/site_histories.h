// Sums the histories of stacks by call site, over any number of ledgers, and finds the sites that grow steadily.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analyzer/attribution/place.h"
#include "analyzer/costs/history_counter.h"
#include "analyzer/costs/time_steps.h"

namespace tinyprof::analyzer {

struct SiteHistory {
  Place place;
  std::vector<uint64_t> levels;  // Live bytes at the end of each step, or at the heap's peak if that is more.
  uint64_t highest = 0;
  uint64_t at_end = 0;  // Of each image, or of the window.
  bool is_steady = false;
  double bytes_per_second = 0;  // Unless it is steady, its trend over the whole time.
  // These three are of steady growth.
  uint64_t from_ns = 0;
  uint64_t to_ns = 0;
  uint64_t grown_bytes = 0;

  // The keys of the place, steady and bytes_per_second, and the rest.
  void add_fields(Row& row) const;
};

class SiteHistories {
 public:
  void add(const ReplayResult& ledger, const Profile& profile, SiteFinder& finder,
           const HistoryCounter::Result& history);

  // None until an image has been added.
  [[nodiscard]] const std::optional<TimeSteps>& steps() const { return steps_; }
  // Whether any site lived long enough to be judged.
  [[nodiscard]] bool can_judge() const;
  // Those that grow steadily, the fastest first.
  [[nodiscard]] std::vector<SiteHistory> steady() const;
  // The same, and then the others, the largest first.
  [[nodiscard]] std::vector<SiteHistory> all() const;

 private:
  struct Sum {
    // By step, with one more for the images that end in the last. Unsigned, so that they may wrap.
    std::vector<uint64_t> changes;
    uint64_t at_end = 0;
    uint64_t first_ns = UINT64_MAX;  // The life of the images that have the site.
    uint64_t last_ns = 0;
    uint64_t at_peak = 0;  // The most at the peak of one image's heap.
    uint64_t peak_ns = 0;
  };

  void use_steps(const TimeSteps& steps);
  [[nodiscard]] bool can_judge(const Sum& sum) const;
  [[nodiscard]] std::vector<SiteHistory> sorted(bool only_steady) const;
  [[nodiscard]] std::optional<SiteHistory> history_of(uint32_t site, bool only_steady) const;

  std::optional<TimeSteps> steps_;
  uint64_t sample_bytes_ = 0;
  Places places_;
  std::vector<Sum> sums_;  // By place.
};

}  // namespace tinyprof::analyzer
