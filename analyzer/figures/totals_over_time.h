// The heap and the RSS of all images together, over time.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analyzer/costs/time_steps.h"
#include "analyzer/costs/timeline.h"
#include "analyzer/figures/tree_profiler.h"

namespace tinyprof::analyzer {

class HeapOverTime {
 public:
  // The image's heap is 0 after `ended_ns`.
  void add(const Timeline& heap, std::optional<uint64_t> ended_ns);
  // The highest sum in each step.
  [[nodiscard]] std::vector<uint64_t> highest(const TimeSteps& steps);

 private:
  struct Change {
    uint64_t time_ns;
    uint64_t before;
    uint64_t after;
  };
  std::vector<Change> changes_;
};

// The highest in each step, with shared pages once. None before the first sample.
std::vector<std::optional<uint64_t>> rss_over_time(const TreeProfiler& tree, const TimeSteps& steps);

}  // namespace tinyprof::analyzer
