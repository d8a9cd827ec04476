#include "analyzer/stack_model/moment_grid.h"

#include <algorithm>
#include <bit>
#include <cassert>
#include <numeric>

namespace tinyprof::analyzer {
namespace {

using ledger::HeapLevel;
using ledger::TreePeak;

constexpr uint8_t given_rank = UINT8_MAX;

// 1, 2 or 5 times a power of ten, so that the moments are easy to type.
uint64_t round_step_ns(uint64_t length_ns, size_t steps) {
  constexpr uint64_t finest_ns = 100'000;  // A round of the collector is longer.
  for (uint64_t power = finest_ns;; power *= 10) {
    for (const uint64_t digit : {1, 2, 5}) {
      if (length_ns / (digit * power) < steps) return digit * power;
    }
  }
}

}  // namespace

template <class Visit>
void MomentGrid::follow(uint32_t curve, Visit visit) const {
  HeapCurve::Reader reader(curves_[curve]);
  bool has_round = reader.next();
  const auto round_of = [](const Point& point) { return point.time_ns + (point.is_peak ? 1 : 0); };
  HeapLevel before;
  for (auto point = std::ranges::lower_bound(points_, reader.time_ns(), {}, round_of);
       has_round && point != points_.end(); ++point) {
    for (; has_round && reader.time_ns() <= point->time_ns; has_round = reader.next()) before = reader.round()[0].last;
    const bool is_within = has_round && reader.time_ns() == round_of(*point) && point->is_peak;
    const HeapLevel level = TreePeak::level_at({.highest_image = point->highest_image}, curve, before,
                                               is_within ? reader.round().data() : nullptr, true);
    visit(static_cast<Index>(point - points_.begin()), level);
  }
}

MomentGrid::MomentGrid(std::span<const HeapCurve> curves, std::vector<uint64_t> given_ns, size_t steps)
    : curves_(curves) {
  assert(!given_ns.empty() && given_ns.size() <= max_given_times && steps >= 4 && steps <= max_steps);
  const auto [first_ns, last_ns] = std::ranges::minmax(given_ns);
  const uint64_t step_ns = round_step_ns(last_ns - first_ns, steps);
  for (const uint64_t time_ns : given_ns) points_.push_back({.time_ns = time_ns, .rank = given_rank});
  for (uint64_t step = first_ns / step_ns + 1; step <= last_ns / step_ns; ++step)
    points_.push_back({.time_ns = step * step_ns, .rank = static_cast<uint8_t>(std::countr_zero(step))});
  std::ranges::stable_sort(points_, {}, &Point::time_ns);
  points_.erase(std::ranges::unique(points_, {}, &Point::time_ns).begin(), points_.end());
  add_peaks();

  std::vector<uint64_t> changes(points_.size() + 1);  // They wrap.
  for (uint32_t curve = 0; curve < curves.size(); ++curve) {
    const Index gone = gone_at(curve);
    uint64_t bytes = 0;
    follow(curve, [&](Index moment, HeapLevel level) {
      if (moment < gone) changes[moment] += level.bytes - std::exchange(bytes, level.bytes);
    });
    changes[gone] -= bytes;
  }
  uint64_t sum = 0;
  for (size_t moment = 0; moment < points_.size(); ++moment) points_[moment].heap_bytes = sum += changes[moment];

  kept_.resize(points_.size());
  std::iota(kept_.begin(), kept_.end(), Index{0});
  keep(0);
}

void MomentGrid::add_peaks() {
  TreePeak tree(1);
  CurveMerge rounds(curves_, tree);
  for (const Point& end : std::exchange(points_, {})) {
    if (rounds.next_ns() <= end.time_ns) {
      tree.restart(rounds.next_ns());
      rounds.add_until(end.time_ns);
      tree.end_round();
      const TreePeak::Moment peak = tree.moments()[0];
      if (!points_.empty() && peak.time_ns > points_.back().time_ns + 1)
        points_.push_back({.time_ns = peak.time_ns - 1, .is_peak = true, .highest_image = peak.highest_image});
    }
    points_.push_back(end);
  }
}

// At a peak in the round in which the image ends, it counts only if the peak is its own.
MomentGrid::Index MomentGrid::gone_at(uint32_t curve) const {
  const uint64_t ended_ns = curves_[curve].ended_ns.value_or(UINT64_MAX);
  const auto is_alive = [&](const Point& point) {
    if (!point.is_peak) return point.time_ns <= ended_ns;
    return point.time_ns + 1 < ended_ns || (point.time_ns + 1 == ended_ns && point.highest_image == curve);
  };
  const auto near = std::ranges::lower_bound(points_, std::max<uint64_t>(ended_ns, 1) - 1, {}, &Point::time_ns);
  return static_cast<Index>(std::find_if_not(near, points_.end(), is_alive) - points_.begin());
}

MomentGrid::Cuts MomentGrid::cuts_of(uint32_t curve) const {
  Cuts cuts{.first = size(), .seqs = {}, .gone = gone_at(curve)};
  follow(curve, [&](Index moment, HeapLevel level) {
    cuts.first = std::min(cuts.first, moment);
    cuts.seqs.push_back(level.seq);
  });
  return cuts;
}

// Of the moments between two that stay, the highest stays too if it is above both.
void MomentGrid::keep(uint8_t least_rank) {
  Index highest = 0;  // Since the last that stays, and with that one.
  const auto height = [&](Index moment) { return points_[moment].heap_bytes; };
  for (const Index moment : std::exchange(kept_, {})) {
    if (points_[moment].is_peak || points_[moment].rank < least_rank) {
      if (height(moment) > height(highest)) highest = moment;
      continue;
    }
    if (height(highest) > height(moment) && highest != kept_.back()) kept_.push_back(highest);
    kept_.push_back(highest = moment);
  }
  kept_from_.clear();
  for (const Index moment : kept_) kept_from_.resize(size_t{moment} + 1, moment);
  kept_from_.push_back(size());
}

bool MomentGrid::coarsen() {
  const auto is_step = [&](const Point& point) {
    return !point.is_peak && point.rank >= least_rank_ && point.rank != given_rank;
  };
  if (std::ranges::none_of(points_, is_step)) return false;
  keep(++least_rank_);
  return true;
}

}  // namespace tinyprof::analyzer
