// Bytes over time, as points for a chart or a counter.
#pragma once

#include <cstdint>
#include <vector>

#include "analyzer/costs/timeline.h"
#include "analyzer/replay/consumer.h"

namespace tinyprof::analyzer {

struct Point {
  uint64_t position = 0;
  uint64_t bytes = 0;
};

// The highest value of each step. Of a run of equal ones, only the first and the last are kept.
std::vector<Point> points_of(const Timeline& timeline);

// Gathers the runner's samples of RSS.
class RssSeries final : public Consumer {
 public:
  [[nodiscard]] std::vector<Point> points() const { return points_of(timeline_); }
  void other(const ledger::Event& event, bool in_window) override;

 private:
  Timeline timeline_;
};

}  // namespace tinyprof::analyzer
