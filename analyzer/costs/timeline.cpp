#include "analyzer/costs/timeline.h"

namespace tinyprof::analyzer {

void Timeline::advance(uint64_t position) {
  if (highest_.empty()) start_ = position;
  while ((position - start_) / step_ >= max_steps) {
    for (size_t i = 0; i < highest_.size(); ++i) {
      highest_[i / 2] = i % 2 == 0 ? highest_[i] : std::max(highest_[i / 2], highest_[i]);
    }
    highest_.resize((highest_.size() + 1) / 2);
    step_ *= 2;
  }
  highest_.resize((position - start_) / step_ + 1, value_);
  const uint64_t step_start = position - (position - start_) % step_;
  step_end_ = step_start + std::min(step_, UINT64_MAX - step_start);
}

std::vector<TimelinePoint> points_of(const Timeline& timeline) {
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
