// Growth is judged on the floor: at each step, the least that is live from then on. Spikes, the teeth of a sawtooth and
// noise are freed again, so they do not raise it.
#include "analyzer/costs/steady_growth.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <vector>

namespace tinyprof::analyzer {
namespace {

using Levels = std::span<const double>;

constexpr double least_growth_bytes = 16 << 10;
constexpr double least_share_of_run = 0.3;  // That the growth must have lasted.
constexpr double longest_shutdown = 0.2;    // As a share of the run.
constexpr size_t growth_parts = 5;          // The floor must rise in each.

size_t share_of(size_t steps, double share) { return static_cast<size_t>(static_cast<double>(steps) * share); }

double quantile(std::vector<double> values, double share) {
  const auto nth = values.begin() + static_cast<ptrdiff_t>(share_of(values.size(), share));
  std::ranges::nth_element(values, nth);
  return *nth;
}
double quantile(Levels values, double share) { return quantile(std::vector(values.begin(), values.end()), share); }

// A program that shuts down cleanly frees its leak too.
Levels before_shutdown(Levels levels) {
  const size_t earliest = levels.size() - share_of(levels.size(), longest_shutdown) - 1;
  const double usual = quantile(levels.subspan(levels.size() / 2, earliest - levels.size() / 2), 0.5);
  size_t last = levels.size() - 1;
  while (last > earliest && (levels[last - 1] >= levels[last] || levels[last] < usual / 2)) --last;
  while (last + 1 < levels.size() && levels[last + 1] == levels[last]) ++last;
  const bool is_freed = levels[last] - levels.back() > (levels[last] - usual) / 2;
  return is_freed ? levels.first(last + 1) : levels;
}

// The standard deviation of an estimate of this many bytes, at most.
double sampling_deviation(double bytes, uint64_t sample_bytes) {
  return std::sqrt(static_cast<double>(sample_bytes) * bytes);
}

// The estimate of a full cache wanders as its blocks are replaced, so the later half must rise by more than that would.
bool exceeds_sampling_error(Levels levels, uint64_t sample_bytes, double rise) {
  const double mean_change = (levels.back() - levels.front()) / static_cast<double>(levels.size() - 1);
  double variance = 0;
  for (size_t step = 1; step < levels.size(); ++step)
    variance += std::pow(levels[step] - levels[step - 1] - mean_change, 2);
  return rise >= 2.5 * std::min(std::sqrt(variance), sampling_deviation(levels.front() + levels.back(), sample_bytes));
}

// Each of the last three quarters adds clearly less than the one before, as in a cache that is nearly full.
bool levels_off(Levels floor, uint64_t sample_bytes) {
  const auto rise = [&](size_t quarter) {
    return floor[(floor.size() - 1) * quarter / 4] - floor[(floor.size() - 1) * (quarter - 1) / 4];
  };
  return rise(3) < 0.85 * rise(2) && rise(4) < 0.85 * rise(3) && rise(4) < 0.5 * rise(2) &&
         rise(2) - rise(4) > 1.5 * sampling_deviation(rise(2) + rise(4), sample_bytes);
}

// By how much the floor typically rises in a part, or 0 unless every part has a fair share of that. The median lets a
// part have a one-time load as well.
double even_rise(Levels floor) {
  std::array<double, growth_parts> rises{};
  const auto border = [&](size_t part) { return floor[(floor.size() - 1) * part / growth_parts]; };
  for (size_t part = 0; part < growth_parts; ++part) rises[part] = border(part + 1) - border(part);
  const double typical = quantile(rises, 0.5);
  return std::ranges::min(rises) >= typical / 4 ? typical : 0;
}

// The floor of mere noise rises too, as ever fewer steps are left. So growth must be well above the noise, or else
// raise the highs of each part as it does the lows.
bool exceeds_noise(Levels levels, Levels floor, double growth) {
  std::vector<double> above_floor(levels.size());
  std::ranges::transform(levels, floor, above_floor.begin(), std::minus());
  const double noise = quantile(above_floor, 0.5);
  if (growth > 12 * noise) return true;
  std::array<double, growth_parts> highs{};
  for (size_t part = 0; part < growth_parts; ++part) {
    const size_t from = levels.size() * part / growth_parts;
    highs[part] = quantile(levels.subspan(from, levels.size() * (part + 1) / growth_parts - from), 0.9);
  }
  return growth > noise && std::ranges::is_sorted(highs) && highs.back() - highs.front() > growth / 2;
}

// The last tooth of a sawtooth raises the floor, but only to where the levels have been before.
bool regains_earlier_level(Levels levels, size_t first, double growth) {
  if (first == 0) return false;
  const double at_start = quantile(levels.subspan(first, (levels.size() - first) / growth_parts), 0.9);
  return quantile(levels.first(first), 0.9) > at_start + growth / 4;
}

// Without the jumps that are greater than `most`.
double slope_without_loads(Levels floor, double most) {
  std::vector<double> smooth(floor.size());
  for (size_t step = 1; step < floor.size(); ++step) {
    const double rise = floor[step] - floor[step - 1];
    smooth[step] = smooth[step - 1] + (rise > most ? 0 : rise);
  }
  return median_slope(smooth);
}

// From the earliest step that will do.
std::optional<SteadyGrowth> even_growth(Levels levels, Levels floor, size_t least_steps, uint64_t sample_bytes) {
  if (levels_off(floor, sample_bytes)) return std::nullopt;
  for (size_t first = 0; first + least_steps <= floor.size(); ++first) {
    if (floor[first + 1] == floor[first]) continue;
    const Levels rising = floor.subspan(first);
    const double growth = even_rise(rising) * growth_parts;
    const size_t middle = first + rising.size() / 2;
    if (growth < least_growth_bytes) continue;
    if (!exceeds_sampling_error(levels.subspan(middle), sample_bytes, floor.back() - floor[middle])) continue;
    if (regains_earlier_level(levels, first, growth) || !exceeds_noise(levels.subspan(first), rising, growth)) continue;
    return SteadyGrowth{slope_without_loads(rising, growth / 2), first, floor.size() - 1};
  }
  return std::nullopt;
}

// A vector that is filled at a steady rate grows in ever larger jumps, each of which lasts in proportion to its size.
std::optional<SteadyGrowth> growth_by_doubling(Levels floor, size_t least_steps) {
  constexpr size_t judged_jumps = 4;
  struct Jump {
    size_t step;
    double bytes;
  };
  std::vector<Jump> jumps;
  for (size_t step = 1; step < floor.size(); ++step) {
    const double bytes = floor[step] - floor[step - 1];
    if (bytes > floor[step] / 10) jumps.push_back({step, bytes});
  }
  if (jumps.size() < judged_jumps) return std::nullopt;
  const std::span<const Jump> last = std::span(jumps).last(judged_jumps);
  const size_t end = floor.size() - 1;
  if (last.back().bytes < least_growth_bytes || end - last.front().step < least_steps) return std::nullopt;
  const double rate = (floor[last.back().step - 1] - floor[last.front().step - 1]) /
                      static_cast<double>(last.back().step - last.front().step);
  for (size_t index = 0; index + 1 < last.size(); ++index) {
    const double due = last[index].bytes / rate;
    const auto lasted = static_cast<double>(last[index + 1].step - last[index].step);
    if (last[index + 1].bytes < 1.1 * last[index].bytes || std::abs(lasted - due) > 1 + due / 3) return std::nullopt;
  }
  const bool is_overdue = static_cast<double>(end - last.back().step) > 2 + 1.15 * last.back().bytes / rate;
  return is_overdue ? std::nullopt : std::optional(SteadyGrowth{rate, last.front().step - 1, end});
}

}  // namespace

std::optional<SteadyGrowth> steady_growth(Levels all_levels, uint64_t sample_bytes) {
  if (all_levels.size() < least_judged_steps || std::ranges::max(all_levels) < least_growth_bytes) return std::nullopt;
  const Levels levels = before_shutdown(all_levels);
  std::vector<double> floor(levels.size());
  std::partial_sum(levels.rbegin(), levels.rend(), floor.rbegin(), std::ranges::min);
  const size_t least_steps = std::max(2 * growth_parts + 1, share_of(all_levels.size(), least_share_of_run));
  if (const auto growth = growth_by_doubling(floor, least_steps)) return growth;
  return even_growth(levels, floor, least_steps, sample_bytes);
}

double median_slope(Levels levels) {
  std::vector<double> slopes;
  for (size_t later = 1; later < levels.size(); ++later) {
    for (size_t earlier = 0; earlier < later; ++earlier)
      slopes.push_back((levels[later] - levels[earlier]) / static_cast<double>(later - earlier));
  }
  return slopes.empty() ? 0 : quantile(std::move(slopes), 0.5);
}

}  // namespace tinyprof::analyzer
