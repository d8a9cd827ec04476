// A Timeline as the points of a chart.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "shared/metrics/timeline.h"

namespace tinyprof::analyzer {

using ledger::Timeline;
using TimelinePoint = std::pair<uint64_t, uint64_t>;  // A position and a value.

// The highest value of each step. Of a run of equal ones, only the first and the last are kept.
inline std::vector<TimelinePoint> points_of(const Timeline& timeline) {
  const std::vector<uint64_t>& values = timeline.highest();
  std::vector<TimelinePoint> points;
  for (size_t step = 0; step < values.size(); ++step) {
    const bool inner = step > 0 && step + 1 < values.size();
    if (inner && values[step - 1] == values[step] && values[step + 1] == values[step]) continue;
    points.push_back({timeline.start() + step * timeline.step(), values[step]});
  }
  return points;
}

}  // namespace tinyprof::analyzer
