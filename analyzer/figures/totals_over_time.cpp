#include "analyzer/figures/totals_over_time.h"

#include <algorithm>

namespace tinyprof::analyzer {
namespace {

// The highest value in each step, of a quantity that is set in order of time.
class StepMaxima {
 public:
  explicit StepMaxima(const TimeSteps& steps) : steps_(steps) {}

  void set(uint64_t time_ns, uint64_t value) {
    if (time_ns > steps_.end_ns) return;
    highest_.resize(std::max(highest_.size(), steps_.index_of(time_ns) + 1), value_);
    highest_.back() = std::max(highest_.back().value_or(0), value);
    value_ = value;
  }
  std::vector<std::optional<uint64_t>> take() {
    highest_.resize(steps_.size(), value_);
    return std::move(highest_);
  }

 private:
  TimeSteps steps_;
  std::vector<std::optional<uint64_t>> highest_;
  std::optional<uint64_t> value_;
};

}  // namespace

void HeapOverTime::add(const Timeline& heap, std::optional<uint64_t> ended_ns) {
  uint64_t before = 0;
  uint64_t last_ns = 0;
  for (const auto& [time_ns, bytes] : points_of(heap)) {
    last_ns = time_ns;
    if (bytes != before) changes_.push_back({time_ns, std::exchange(before, bytes), bytes});
  }
  if (ended_ns) changes_.push_back({std::max(*ended_ns, last_ns), before, 0});
}

std::vector<uint64_t> HeapOverTime::highest(const TimeSteps& steps) {
  std::ranges::stable_sort(changes_, {}, &Change::time_ns);
  StepMaxima maxima(steps);
  uint64_t sum = 0;
  for (const auto& [time_ns, before, after] : changes_) maxima.set(time_ns, sum += after - before);
  std::vector<uint64_t> values;
  for (const std::optional<uint64_t>& value : maxima.take()) values.push_back(value.value_or(0));
  return values;
}

std::vector<std::optional<uint64_t>> rss_over_time(const TreeProfiler& tree, const TimeSteps& steps) {
  StepMaxima maxima(steps);
  if (tree.analysis().window().excludes_rss()) return maxima.take();
  if (tree.rss_histories().size() == 1) {
    // This has more detail than the history that a sum needs.
    for (const auto& [time_ns, bytes] : points_of(tree.primary().rss)) maxima.set(time_ns, bytes);
    return maxima.take();
  }
  tree.follow_rss([&](uint64_t time_ns, uint64_t bytes) { maxima.set(time_ns, bytes); });
  return maxima.take();
}

}  // namespace tinyprof::analyzer
