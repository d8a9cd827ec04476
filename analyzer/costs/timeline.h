// The highest value of a quantity in each of a bounded number of equal steps.
#pragma once

#include <algorithm>
#include <cassert>
#include <cstdint>
#include <vector>

namespace tinyprof::analyzer {

class Timeline {
 public:
  static constexpr size_t max_steps = 1024;

  // The quantity is `value` from `position` on. A position that falls back counts as the latest one.
  void set(uint64_t position, uint64_t value) {
    if (!covers(position)) advance(position);
    set_now(value);
  }
  // The same in two steps, for a caller that must make no call: set_now does for a position that is covered.
  [[nodiscard]] bool covers(uint64_t position) const { return position < step_end_; }
  void set_now(uint64_t value) {
    assert(!highest_.empty());
    highest_.back() = std::max(highest_.back(), value);
    value_ = value;
  }
  // The quantity stays as it is until `position`.
  void extend(uint64_t position) { set(position, value_); }

  // Lowers every value that is above `most` to that.
  void cap(uint64_t most) {
    for (uint64_t& value : highest_) value = std::min(value, most);
  }

  // Step i covers the positions from start() + i * step().
  [[nodiscard]] const std::vector<uint64_t>& highest() const { return highest_; }
  [[nodiscard]] uint64_t start() const { return start_; }
  [[nodiscard]] uint64_t step() const { return step_; }

 private:
  void advance(uint64_t position);

  std::vector<uint64_t> highest_;
  uint64_t start_ = 0;
  uint64_t step_ = 1;
  uint64_t step_end_ = 0;
  uint64_t value_ = 0;
};

struct TimelinePoint {
  uint64_t position = 0;
  uint64_t bytes = 0;
};

// The highest value of each step. Of a run of equal ones, only the first and the last are kept.
std::vector<TimelinePoint> points_of(const Timeline& timeline);

}  // namespace tinyprof::analyzer
