// The overview's line on the site that grows steadily.
#pragma once

#include <optional>
#include <vector>

#include "analyzer/attribution/site_histories.h"
#include "analyzer/figures/tree_profiler.h"

namespace tinyprof::analyzer {

class OverviewGrowth {
 public:
  // For the image's first replay. Null if it is known to be over too soon to be judged.
  Consumer* counter_for(const RecordedImage& image, const Window& window);
  // Part of a TreeProfiler's charger.
  void add(const ImageProfile& image, SiteFinder& finder);
  // Keeps the sites whose growth is not slight beside this peak of the heap.
  void finish(uint64_t peak_bytes);

  // The fastest first.
  [[nodiscard]] const std::vector<SiteHistory>& sites() const { return sites_; }
  // "5.0 MiB/s, steadily, in add_session (phases.cpp:10)". There must be a site.
  [[nodiscard]] std::string text() const;
  void write_jsonl(Output& out) const;

 private:
  std::optional<HistoryCounter> counter_;
  SiteHistories histories_;
  std::vector<SiteHistory> sites_;
};

}  // namespace tinyprof::analyzer
