// The highest value of a quantity in each of a bounded number of equal steps.
#pragma once

#include <algorithm>
#include <cassert>
#include <cstdint>
#include <vector>

#include "shared/base/fields.h"

namespace tinyprof::ledger {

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

 public:
  // As checkpoints store it.
  TINYPROF_FIELDS(highest_, start_, step_, step_end_, value_);
  [[nodiscard]] bool is_valid() const {
    return highest_.size() <= max_steps && step_ != 0 && (highest_.empty() ? step_end_ == 0 : start_ < step_end_);
  }
};

inline void Timeline::advance(uint64_t position) {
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

}  // namespace tinyprof::ledger
