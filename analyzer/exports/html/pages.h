// Where one image's resident memory is at the snapshots that matter, and which calls took it from the kernel.
#pragma once

#include <vector>

#include "analyzer/exports/html/frame_list.h"
#include "analyzer/figures/tree_profiler.h"
#include "analyzer/resident/summary.h"

namespace tinyprof::analyzer::html {

// For one replay.
class PagesMaker {
 public:
  // `marks` are the image's, if they are known beforehand.
  explicit PagesMaker(std::span<const Mark> marks);

  void add_consumers(std::vector<Consumer*>& consumers) {
    consumers.insert(consumers.end(), {&all_, &brief_, &causal_});
  }
  // After the replay.
  void fill(View& view, const ReplayResult& ledger, SiteFinder& finder, FrameList& frames) const;

 private:
  void fill_snapshots(Pages& pages, const ReplayResult& ledger, SiteFinder& finder) const;
  void fill_causal(View& view, const ReplayResult& ledger, SiteFinder& finder, FrameList& frames) const;

  std::vector<At> moments_;
  ResidentTracker all_;
  ResidentTracker brief_ = ResidentSummary::tracker();  // The overview's, so that the page opens on the same snapshot.
  CausalShapes causal_;
};

}  // namespace tinyprof::analyzer::html
