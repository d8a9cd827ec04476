#include "runner/resident/snapshot_schedule.h"

#include <algorithm>

namespace tinyprof::runner {
namespace {

constexpr uint64_t millisecond = 1'000'000;
constexpr uint64_t least_allowance = 64 << 10;
constexpr uint64_t most_allowance = 1ULL << 46;
constexpr uint64_t allowance_life = 200 * millisecond;
constexpr uint64_t young_age = 100 * millisecond;
constexpr uint64_t large_rss = 16 << 20;

constexpr uint64_t percent(uint64_t amount, uint64_t share) { return amount / 100 * share; }
constexpr bool exceeds(uint64_t amount, uint64_t other, uint64_t share) {
  return amount > other + percent(other, share);
}
constexpr uint64_t base_allowance(uint64_t rss) { return std::max(least_allowance, percent(rss, 3)); }

}  // namespace

void SnapshotSchedule::poll_at_once() {
  eager_ = true;
  next_poll_ = 0;
}

SnapshotSchedule::Due SnapshotSchedule::polled(uint64_t age, uint64_t rss, uint64_t images) {
  const bool rising = exceeds(rss, polled_rss_, 0);
  const bool uncaptured = exceeds(rss, best_rss_, 4);
  const bool racing = !has_agent_ && uncaptured && polled_rss_ != 0 && exceeds(rss, polled_rss_, 1);
  const uint64_t interval =
      racing ? 3 * millisecond : std::clamp(age / 50, (has_agent_ ? 20 : 10) * millisecond, 100 * millisecond);
  const uint64_t slowdown = std::max<uint64_t>(1, images / 4);
  next_poll_ = age + (eager_ ? std::min(interval, std::max(age / 2, millisecond / 4)) : interval) * slowdown;

  const uint64_t faded = percent(allowance_, std::min<uint64_t>(100, (age - last_poll_) * 100 / allowance_life));
  allowance_ = uncaptured ? base_allowance(rss) : std::max(base_allowance(rss), allowance_ - faded);
  last_poll_ = age;
  polled_rss_ = rss;
  if (age < (has_agent_ ? young_age : young_age / 5)) return Due::nothing;

  // A level that has been reached and held is worth a snapshot for a smaller gain than one passed on the way up.
  if (exceeds(rss, best_rss_, rising ? 5 : 1)) {
    return best_rss_ == 0 || highs_.allows(age, slowdown) ? Due::high : Due::nothing;
  }
  const bool moved = exceeds(rss, snapshot_rss_, 10) || exceeds(snapshot_rss_, rss, 10);
  const uint64_t pause = moved ? 50 * millisecond : std::clamp(age / 4, 250 * millisecond, 60'000 * millisecond);
  return age >= snapshot_age_ + pause && periodic_.allows(age, slowdown) ? Due::periodic : Due::nothing;
}

bool SnapshotSchedule::before_release(uint64_t age, uint64_t rss, uint64_t peak_rss, uint64_t bytes) {
  // The allowance doubles each time that no snapshot is needed, so a program that keeps releasing and retaking the same
  // pages waits ever more rarely.
  const bool uncaptured = exceeds(rss, best_rss_, 4);
  allowance_ = uncaptured ? base_allowance(rss) : std::min(2 * allowance_, most_allowance);
  // While RSS climbs in spite of small releases, a later snapshot will be a better one.
  const uint64_t small = age < young_age ? 4 : 2;
  const bool falling = bytes >= percent(rss, small) || rss < percent(peak_rss, 100 - small);
  // Giving back a tenth of a large process takes the kernel longer than the snapshot does.
  const bool cheap = before_falls_.allows(age) || (rss >= large_rss && bytes >= rss / 10);
  return falling && exceeds(rss, best_rss_, cheap ? 1 : 4);
}

void SnapshotSchedule::allow_any_release() { allowance_ = most_allowance; }

bool SnapshotSchedule::at_heap_peak(uint64_t age, uint64_t rss, uint64_t anonymous) const {
  if (is_young_and_small(age, anonymous)) return false;
  return before_falls_.allows(age) ? exceeds(rss, best_rss_, 1) : rss >= large_rss && exceeds(rss, best_rss_, 4);
}

bool SnapshotSchedule::is_young_and_small(uint64_t age, uint64_t anonymous) {
  return age < young_age && anonymous < large_rss;
}

bool SnapshotSchedule::affords_counters(uint64_t age, uint64_t rss) {
  constexpr uint64_t bytes_per_nanosecond = 150;
  return rss / bytes_per_nanosecond <= 2 * millisecond + age / 400;
}

void SnapshotSchedule::snapshot_taken(Due why, uint64_t age, uint64_t rss, uint64_t cost) {
  if (why == Due::high) highs_.charge(cost);
  if (why == Due::before_fall) before_falls_.charge(cost);
  if (why == Due::periodic) periodic_.charge(cost);
  best_rss_ = std::max(best_rss_, rss);
  snapshot_rss_ = rss;
  snapshot_age_ = age;
}

}  // namespace tinyprof::runner
