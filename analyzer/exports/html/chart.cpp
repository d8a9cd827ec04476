#include "analyzer/exports/html/chart.h"

#include <algorithm>

namespace tinyprof::analyzer::html {

Series thinned(std::span<const TimelinePoint> points, size_t steps) {
  Series series;
  if (points.empty()) return series;
  const uint64_t step_ns = (points.back().first - std::min(points.back().first, points.front().first)) / steps + 1;
  const auto add = [&](const TimelinePoint& point) {
    if (!series.bytes.empty() && series.bytes.back() == point.second && &point != &points.back()) return;
    series.times_ns.push_back(point.first);
    series.bytes.push_back(point.second);
  };
  for (auto first = points.begin(); first != points.end();) {
    const auto end = std::find_if(first, points.end(), [&](const TimelinePoint& point) {
      return point.first / step_ns > first->first / step_ns;
    });
    const auto highest = std::ranges::max_element(first, end, {}, &TimelinePoint::second);
    add(*highest);
    if (highest + 1 != end) add(end[-1]);
    first = end;
  }
  return series;
}

std::vector<TimelinePoint> rss_of_tree(const TreeProfiler& tree) {
  std::vector<TimelinePoint> points;
  tree.follow_rss([&](uint64_t time_ns, uint64_t bytes) { points.emplace_back(time_ns, bytes); });
  return points;
}

}  // namespace tinyprof::analyzer::html
