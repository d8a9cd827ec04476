#include "analyzer/exports/series.h"

namespace tinyprof::analyzer {

std::vector<Point> points_of(const Timeline& timeline) {
  const std::vector<uint64_t>& values = timeline.highest();
  std::vector<Point> points;
  for (size_t step = 0; step < values.size(); ++step) {
    const bool inner = step > 0 && step + 1 < values.size();
    if (inner && values[step - 1] == values[step] && values[step + 1] == values[step]) continue;
    points.push_back({timeline.start() + step * timeline.step(), values[step]});
  }
  return points;
}

void RssSeries::other(const ledger::Event&, bool) {}

}  // namespace tinyprof::analyzer
