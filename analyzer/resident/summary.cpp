#include "analyzer/resident/summary.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyzer/resident/explanation.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

// Early on, before the heap has grown, any program's RSS is mostly something else.
bool is_start_up(const Breakdown& moment, const Breakdown& peak) {
  return is_mostly_code(moment) || (moment.snapshot.seq < peak.snapshot.seq && moment.rss < peak.rss / 2);
}

std::string capitalized_when(const Breakdown& moment) { return "A" + when_text(moment.snapshot).substr(1); }

// The best snapshot may lie below the peak, and a figure beside the word "peak" must be the peak.
std::string moment_text(const Breakdown& peak) {
  if (format_bytes(peak.program_rss()) == format_bytes(peak.peak_rss)) return "At its peak";
  return peak.program_rss() >= peak.peak_rss / 10 * 9 ? "Near its peak" : capitalized_when(peak);
}

}  // namespace

std::optional<ResidentSummary> ResidentSummary::of(const ResidentTracker& tracker) {
  const std::optional<Breakdown> peak = tracker.breakdown(0);
  if (!peak || tracker.rss().highest().empty()) return std::nullopt;
  ResidentSummary summary;
  summary.rss = tracker.rss();
  summary.snapshot_seq = peak->snapshot.seq;
  summary.whole = tracker.saw_every_sample();
  if (const auto reason = main_reason(*peak)) {
    summary.reason = fmt::format("{}, {}.", moment_text(*peak), *reason);
  } else if (const auto widest = tracker.breakdown(1);
             const auto later = widest && !is_start_up(*widest, *peak) ? main_reason(*widest) : std::nullopt) {
    summary.reason = fmt::format("{}, {}.", capitalized_when(*widest), *later);
    summary.flags = " --at " + at_argument(widest->snapshot);
    summary.snapshot_seq = widest->snapshot.seq;
  }
  return summary;
}

std::vector<uint64_t> ResidentSummary::rss_during(const Timeline& other) const {
  const std::vector<uint64_t>& own = rss.highest();
  const auto step_at = [&](uint64_t time) {
    return std::min<uint64_t>((time - std::min(time, rss.start())) / rss.step(), own.size() - 1);
  };
  std::vector<uint64_t> values(other.highest().size());
  for (size_t step = 0; step < values.size(); ++step) {
    const uint64_t first = other.start() + step * other.step();
    const uint64_t last = first + other.step() - 1;
    if (last < rss.start() || (!whole && first >= rss.start() + own.size() * rss.step())) continue;
    for (uint64_t index = step_at(first); index <= step_at(last); ++index)
      values[step] = std::max(values[step], own[index]);
  }
  return values;
}

}  // namespace tinyprof::analyzer
