#include "analyzer/exports/html/detail.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyzer/exports/html/flames.h"
#include "analyzer/exports/html/sites.h"
#include "analyzer/render/cells.h"
#include "analyzer/resident/explanation.h"
#include "shared/base/text.h"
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

Chart chart_of(const Replayed& replayed) {
  const ReplayResult& ledger = replayed.ledger;
  Chart chart;
  chart.by_events = ledger.end_ns == 0;
  if (ledger.heap_recorded()) {
    chart.heap = points_of(chart.by_events ? replayed.profile.heap_by_seq : replayed.profile.heap_by_time);
  }
  chart.rss = replayed.rss;
  for (const Mark& mark : std::span(ledger.marks).first(std::min(max_marks, ledger.marks.size()))) {
    chart.marks.push_back({chart.by_events ? mark.seq : mark.time_ns, shown(mark.name, max_mark_bytes)});
  }
  return chart;
}

std::vector<Cost> costs_of(const Replayed& replayed) {
  const ReplayResult& ledger = replayed.ledger;
  std::vector<Cost> costs;
  for (const CostInfo& each : all_costs) {
    const bool unavailable = ledger.sample_bytes() > 0 && each.if_sampled == CostInfo::IfSampled::unavailable;
    const bool unknown =
        (needs_scan(each.cost) && !replayed.profile.scan) || (each.cost == Cost::net && !replayed.has_net);
    if (ledger.heap_recorded() && !unavailable && !unknown) costs.push_back(each.cost);
  }
  return costs;
}

void note_cut(ImageViews& detail, size_t kept, size_t all, std::string_view what, std::string_view report) {
  if (kept == all) return;
  detail.left_out.push_back(fmt::format("{} of {} {}; tinyprof-analyze {} has them all.", format_count(all - kept),
                                        format_count(all), what, report));
}

constexpr size_t max_causes = 8;
constexpr size_t max_cause_bytes = 200;

std::string resident_remark(const Breakdown& breakdown, const At& at) {
  std::string remark = fmt::format("Taken {}: {}.", when_text(breakdown.snapshot), nearness_text(breakdown, at));
  if (const auto reason = main_reason(breakdown)) remark += fmt::format(" The program's {}.", *reason);
  if (breakdown.estimated) remark += " The division of the heap is an estimate.";
  for (const std::string& gap : breakdown.missing) remark += fmt::format(" Missing: {}.", terminal_safe(gap));
  return remark;
}

// `frames` is for each flame graph. The limit on sites follows from it.
ImageViews with_limit(const Replayed& replayed, const Flames& flames, Sites& sites, size_t frames) {
  const std::vector<Cost> costs = costs_of(replayed);
  ImageViews detail;
  Strings strings;
  std::string merged;
  for (const Cost cost : costs) {
    const Flame& flame = detail.costs.emplace_back(flames.flame(cost, frames, strings));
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
  detail.sites = sites.rows(costs, std::max<size_t>(frames / frames_for_each_site, 10), strings);
  detail.causal = sites.trees(max_trees, strings);
  detail.timeline = chart_of(replayed);
  detail.resident = replayed.resident;
  detail.strings = strings.texts();
  note_cut(detail, detail.sites.size(), sites.size(), "call sites, the smallest by every cost", "top");
  note_cut(detail, detail.causal.size(), sites.tree_count(), "causal trees, the smallest", "roots");
  note_cut(detail, detail.timeline.marks.size(), replayed.ledger.marks.size(), "marks", "export --to perfetto");
  return detail;
}

}  // namespace

ImageViews views_within(const Replayed& replayed, const Wrappers& wrappers, size_t max_bytes) {
  const Flames flames(replayed.ledger, replayed.profile);
  Sites sites(replayed.ledger, wrappers, replayed.profile, replayed.causal);
  for (size_t frames = max_frames;;) {
    ImageViews detail = with_limit(replayed, flames, sites, frames);
    const size_t bytes = embeddable_json(detail).size();
    if (bytes <= max_bytes || frames == min_frames) return detail;
    frames = std::max(min_frames, frames * max_bytes / bytes * 3 / 4);
  }
}

std::vector<At> resident_moments() { return {At::peak(), At::exit()}; }

std::vector<ResidentView> resident_views(const ResidentTracker& tracker, const ReplayResult& ledger,
                                         SiteFinder& finder) {
  const std::vector<At> moments = resident_moments();
  std::vector<ResidentView> views;
  for (size_t moment = 0; moment < moments.size(); ++moment) {
    const std::optional<Breakdown> breakdown = tracker.breakdown(moment);
    if (!breakdown) continue;
    const char* last = breakdown->snapshot.is_end() ? "At the end" : "At the last snapshot";
    ResidentView& view = views.emplace_back(ResidentView{
        moment == 0 ? "At the peak" : last, resident_remark(*breakdown, moments[moment]), breakdown->rss, {}});
    for (const PartInfo& each : all_parts) {
      const Share& share = (*breakdown)[each.part];
      if (share.bytes == 0) continue;
      ResidentView::Part& part =
          view.parts.emplace_back(ResidentView::Part{std::string(each.label), static_cast<int64_t>(share.bytes), {}});
      for (const Cause& cause : causes_of(share, ledger, finder, max_causes).largest) {
        const std::string name =
            fmt::format("{}{}  {}", each.part == Part::heap_free ? "pinned by " : "", cause.what(), cause.where());
        part.causes.push_back({clipped(name, max_cause_bytes), cause.bytes});
      }
    }
  }
  return views;
}

}  // namespace tinyprof::analyzer::html
