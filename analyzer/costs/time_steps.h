// Equal steps of time, in which the histories of several images are summed.
#pragma once

#include <algorithm>
#include <cstdint>

#include "shared/freestanding/saturating.h"
#include "shared/metrics/stack_history.h"

namespace tinyprof::analyzer {

struct TimeSteps {
  uint64_t start_ns = 0;
  uint64_t step_ns = 1;
  uint64_t end_ns = 0;  // In the last step.
  bool operator==(const TimeSteps&) const = default;

  [[nodiscard]] size_t size() const { return index_of(end_ns) + 1; }
  // The nearest, for a time outside them.
  [[nodiscard]] size_t index_of(uint64_t time_ns) const {
    return excess(std::min(time_ns, end_ns), start_ns) / step_ns;
  }
  [[nodiscard]] uint64_t start_of(size_t index) const { return start_ns + index * step_ns; }
  // The step that has most of another's.
  [[nodiscard]] size_t index_of(const TimeSteps& other, size_t index) const {
    const uint64_t from_ns = other.start_of(index);
    return index_of(from_ns + std::min(other.step_ns / 2, other.end_ns - from_ns));
  }

  // Steps that cover both, and are no finer than either.
  [[nodiscard]] TimeSteps joined(const TimeSteps& other) const {
    TimeSteps both{std::min(start_ns, other.start_ns), std::max(step_ns, other.step_ns),
                   std::max(end_ns, other.end_ns)};
    while (both.size() > ledger::StackHistory::max_steps) both.step_ns *= 2;
    return both;
  }
};

}  // namespace tinyprof::analyzer
