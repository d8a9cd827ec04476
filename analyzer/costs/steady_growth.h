// Tells whether live bytes grow steadily, and how fast. docs/timeline.md gives the rule in words.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace tinyprof::analyzer {

// In less time than this, or in fewer steps, growth cannot be told from start-up.
inline constexpr uint64_t least_judged_ns = 1'000'000'000;
inline constexpr size_t least_judged_steps = 16;

struct SteadyGrowth {
  double bytes_per_step = 0;
  // The steps at whose ends it began, and was last seen.
  size_t first = 0;
  size_t last = 0;
};

// `levels` are the live bytes at the ends of equal steps, up to the end of the processes that hold them.
// `sample_bytes` is 0 unless they are estimates.
std::optional<SteadyGrowth> steady_growth(std::span<const double> levels, uint64_t sample_bytes);

// The median of the slopes between all pairs of levels (the Theil-Sen estimator), which a spike does not move.
double median_slope(std::span<const double> levels);

}  // namespace tinyprof::analyzer
