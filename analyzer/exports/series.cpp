#include "analyzer/exports/series.h"

#include "analyzer/resident/samples.h"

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

void RssSeries::other(const ledger::Event& event, bool in_window) {
  if (const auto sample = in_window ? sample_of(event) : std::nullopt)
    timeline_.set(event.time_ns, sample->program_rss());
}

}  // namespace tinyprof::analyzer
