// The lines of the page's timeline.
#pragma once

#include <span>
#include <vector>

#include "analyzer/costs/rss.h"
#include "analyzer/exports/html/page.h"
#include "analyzer/figures/tree_profiler.h"

namespace tinyprof::analyzer::html {

// In each of so many equal steps, only the highest point and the last are kept. Of equal values in a row, only the
// first and the very last.
Series thinned(std::span<const TimelinePoint> points, size_t steps);

// Every sample of one image's RSS in the window, after what a checkpoint tells of those that were dropped.
class RssSamples final : public Consumer {
 public:
  std::vector<TimelinePoint> points;

  void other(const ledger::Event& event, bool in_window) override {
    if (const auto sample = sample_of(event); sample && in_window)
      points.emplace_back(event.time_ns, sample->program_rss());
  }
  void resumed(const Resumption& resumption) override {
    if (resumption.in_window) points = points_of(resumption.checkpoint.rss_timeline);
  }
};

// Of all the images together, with shared pages once.
std::vector<TimelinePoint> rss_of_tree(const TreeProfiler& tree);

}  // namespace tinyprof::analyzer::html
