#include "runner/resident/growth_schedule.h"

#include <algorithm>
#include <utility>

#include "shared/freestanding/saturating.h"

namespace tinyprof::runner {
namespace {

constexpr uint64_t notable_growth = 1 << 20;
constexpr uint64_t growth_that_prolongs_burst = 256 << 10;
constexpr uint64_t growth_for_token = 256 << 10;
constexpr uint64_t rss_of_code = 8 << 20;  // What a program may have as it starts.

constexpr uint64_t between_flushes_ns = 14'000'000;
constexpr uint64_t burst_pause_ns = 100'000'000;
constexpr uint64_t token_period_ns = 2'000'000'000;

}  // namespace

void GrowthSchedule::set(Measure measure, uint64_t bytes) {
  Gauge& gauge = gauges_[static_cast<size_t>(measure)];
  if (measure == Measure::rss && gauge.now == 0) gauge.flushed = gauge.lowest = std::min(bytes, rss_of_code);
  gauge.now = bytes;
  gauge.lowest = std::min(gauge.lowest, bytes);
  gauge.highest = std::max(gauge.highest, bytes);
}

uint64_t GrowthSchedule::tokens_at(uint64_t now_ns) const {
  uint64_t earned = excess(now_ns / token_period_ns, period_);
  for (const Gauge& gauge : gauges_) earned += excess(gauge.now, gauge.paid_for) / growth_for_token;
  return std::min(most_tokens, tokens_ + earned);
}

bool GrowthSchedule::has_grown(uint64_t now_ns) const {
  const bool in_burst = now_ns < burst_end_ns_;
  return std::ranges::any_of(gauges_, [&](const Gauge& gauge) {
    if (gauge.now < gauge.lowest + notable_growth && !(in_burst && gauge.now > gauge.flushed)) return false;
    // Half of the tokens are kept for sizes above those of the last few seconds.
    const bool is_higher = gauge.now >= std::ranges::max(gauge.recent) + (in_burst ? 1 : notable_growth);
    return tokens_at(now_ns) > (is_higher ? 0 : most_tokens / 2);
  });
}

bool GrowthSchedule::is_due(uint64_t now_ns) const { return now_ns >= next_flush_ns_ && has_grown(now_ns); }

void GrowthSchedule::flushed(uint64_t now_ns, bool for_growth) {
  tokens_ = excess(tokens_at(now_ns), for_growth ? 1 : 0);
  const uint64_t period = now_ns / token_period_ns;
  uint64_t growth = 0;
  for (Gauge& gauge : gauges_) {
    growth = std::max(growth, excess(gauge.now, gauge.flushed));
    gauge.flushed = gauge.lowest = gauge.now;
    gauge.paid_for += excess(gauge.now, gauge.paid_for) / growth_for_token * growth_for_token;
    if (period != period_) gauge.recent = {0, period == period_ + 1 ? gauge.recent[0] : 0};
    gauge.recent[0] = std::max(gauge.recent[0], std::exchange(gauge.highest, gauge.now));
  }
  period_ = period;
  if (!for_growth) return;
  next_flush_ns_ = now_ns + between_flushes_ns;
  burst_end_ns_ = growth >= growth_that_prolongs_burst ? now_ns + burst_pause_ns : 0;
}

}  // namespace tinyprof::runner
