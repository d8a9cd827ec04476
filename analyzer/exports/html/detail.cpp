#include "analyzer/exports/html/detail.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyzer/render/cells.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer::html {
namespace {

// More than this would make a click on a frame feel slow.
constexpr size_t max_frames = 16'000;
constexpr size_t min_frames = 16;
constexpr size_t frames_for_each_site = 32;
constexpr size_t max_trees = 12;
constexpr size_t max_marks = 100;
constexpr size_t max_mark_bytes = 40;

std::vector<std::array<uint64_t, 2>> pairs_of(const std::vector<TimelinePoint>& points) {
  std::vector<std::array<uint64_t, 2>> pairs;
  pairs.reserve(points.size());
  for (const TimelinePoint& point : points) pairs.push_back({point.position, point.bytes});
  return pairs;
}

Chart chart_of(const Replayed& replayed) {
  const ReplayResult& ledger = replayed.ledger;
  Chart chart;
  chart.by_events = ledger.end_ns == 0;
  if (ledger.heap_recorded()) {
    chart.heap = pairs_of(points_of(chart.by_events ? replayed.profile.heap_by_seq : replayed.profile.heap_by_time));
  }
  chart.rss = pairs_of(replayed.rss);
  for (const Mark& mark : std::span(ledger.marks).first(std::min(max_marks, ledger.marks.size()))) {
    chart.marks.push_back({chart.by_events ? mark.seq : mark.time_ns, shown(mark.name, max_mark_bytes)});
  }
  return chart;
}

std::vector<Cost> costs_of(const ReplayResult& ledger) {
  std::vector<Cost> costs;
  for (const CostInfo& each : all_costs) {
    const bool unavailable = ledger.sample_bytes() > 0 && each.if_sampled == CostInfo::IfSampled::unavailable;
    if (ledger.heap_recorded() && !unavailable) costs.push_back(each.cost);
  }
  return costs;
}

void note_cut(Detail& detail, size_t kept, size_t all, std::string_view what, std::string_view report) {
  if (kept == all) return;
  detail.left_out.push_back(fmt::format("{} of {} {}; tinyprof-analyze {} has them all.", format_count(all - kept),
                                        format_count(all), what, report));
}

}  // namespace

DetailMaker::DetailMaker(const Replayed& replayed, const Wrappers& wrappers)
    : replayed_(replayed),
      costs_(costs_of(replayed.ledger)),
      flames_(replayed.ledger, replayed.profile),
      sites_(replayed.ledger, wrappers, replayed.profile, replayed.causal) {}

Detail DetailMaker::within(size_t max_bytes) {
  for (size_t frames = max_frames;;) {
    Detail detail = with_limit(frames);
    const size_t bytes = embeddable_json(detail).size();
    if (bytes <= max_bytes || frames == min_frames) return detail;
    frames = std::max(min_frames, frames * max_bytes / bytes * 3 / 4);
  }
}

Detail DetailMaker::with_limit(size_t frames) {
  Detail detail;
  Strings strings;
  std::string merged;
  for (const Cost cost : costs_) {
    const Flame& flame = detail.costs.emplace_back(flames_.flame(cost, frames, strings));
    if (flame.merged == 0) continue;
    const double percent = percent_of(flame.merged, flame.total);
    merged += fmt::format("{}{:.1f}% of {}", merged.empty() ? "" : ", ", percent, flame.key);
  }
  if (!merged.empty()) {
    detail.left_out.push_back(
        fmt::format("All but the {} largest frames of each flame graph. The grey frames that stand for the rest hold "
                    "{}; the pprof and folded exports have every stack.",
                    format_count(frames), merged));
  }
  detail.sites = sites_.rows(costs_, std::max<size_t>(frames / frames_for_each_site, 10), strings);
  detail.causal = sites_.trees(max_trees, strings);
  detail.timeline = chart_of(replayed_);
  detail.resident = replayed_.resident;
  detail.strings = strings.texts();
  note_cut(detail, detail.sites.size(), sites_.size(), "call sites, the smallest by every cost", "top");
  note_cut(detail, detail.causal.size(), sites_.tree_count(), "causal trees, the smallest", "roots");
  note_cut(detail, detail.timeline.marks.size(), replayed_.ledger.marks.size(), "marks", "export --to perfetto");
  return detail;
}

}  // namespace tinyprof::analyzer::html
