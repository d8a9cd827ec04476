#include "analyzer/exports/html/pages.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "analyzer/exports/html/answers.h"
#include "analyzer/resident/explanation.h"

namespace tinyprof::analyzer::html {
namespace {

constexpr size_t max_mark_snapshots = 8;

std::vector<At> moments_with(std::span<const Mark> marks) {
  std::vector<At> moments{At::peak(), At::widest(), At::exit()};
  const size_t most = moments.size() + max_mark_snapshots;
  for (const Mark& mark : marks) {
    if (moments.size() < most && std::ranges::count(moments, mark.name, &At::name) == 0)
      moments.push_back({.which = At::Which::mark, .name = mark.name});
  }
  return moments;
}

std::string title_of(const SnapshotInfo& snapshot, const At& at) {
  const std::string when = shown(when_text(snapshot), 80);
  if (at.which == At::Which::peak) return "The peak, " + when;
  return at.which == At::Which::widest && !snapshot.found_by_name ? "Furthest above the heap, " + when
                                                                  : "A" + when.substr(1);
}

ResidentView view_of(const Breakdown& breakdown, const At& at, const ReplayResult& ledger, SiteFinder& finder) {
  constexpr size_t max_causes = 8;
  constexpr size_t max_cause_bytes = 200;
  ResidentView view{title_of(breakdown.snapshot, at), at_argument(breakdown.snapshot), {}, breakdown.rss, {}};
  if (const auto reason = main_reason(breakdown)) view.remark = fmt::format("The program's {}. ", *reason);
  view.remark += fmt::format("This snapshot is {}.", nearness_text(breakdown, at));
  for (const std::string& gap : breakdown.missing) view.remark += fmt::format(" Missing: {}.", terminal_safe(gap));
  for (const PartInfo& each : all_parts) {
    const Share& share = breakdown[each.part];
    if (share.bytes == 0) continue;
    ResidentView::Part& part = view.parts.emplace_back(
        ResidentView::Part{std::string(each.label), part_detail(breakdown, each.part), share.bytes, {}});
    for (const Cause& cause : causes_of(share, ledger, finder, max_causes).largest) {
      const std::string name =
          fmt::format("{}{}  {}", each.part == Part::heap_free ? "pinned by " : "", cause.what(), cause.where());
      part.causes.push_back({clipped(name, max_cause_bytes), cause.bytes});
    }
  }
  return view;
}

}  // namespace

PagesMaker::PagesMaker(std::span<const Mark> marks) : moments_(moments_with(marks)), all_(moments_) {}

void PagesMaker::fill(View& view, const ReplayResult& ledger, SiteFinder& finder, FrameList& frames) const {
  view.pages.pid = ledger.pid();
  fill_snapshots(view.pages, ledger, finder);
  fill_causal(view, ledger, finder, frames);
  if (ledger.marks.size() > max_mark_snapshots && !view.pages.snapshots.empty())
    view.left_out.emplace_back("Resident memory at the later marks; tinyprof-analyze resident --at has each.");
}

void PagesMaker::fill_snapshots(Pages& pages, const ReplayResult& ledger, SiteFinder& finder) const {
  std::map<uint64_t, ResidentView> by_seq;
  for (size_t moment = 0; moment < moments_.size(); ++moment) {
    const std::optional<Breakdown> breakdown = all_.breakdown(moment);
    if (breakdown && !by_seq.contains(breakdown->snapshot.seq))
      by_seq[breakdown->snapshot.seq] = view_of(*breakdown, moments_[moment], ledger, finder);
  }
  const std::optional<ResidentSummary> summary = ResidentSummary::of(brief_);
  if (summary) pages.reason = summary->reason;
  for (auto& [seq, snapshot] : by_seq) {
    if (summary && seq <= summary->snapshot_seq) pages.first_snapshot = pages.snapshots.size();
    pages.snapshots.push_back(std::move(snapshot));
  }
}

void PagesMaker::fill_causal(View& view, const ReplayResult& ledger, SiteFinder& finder, FrameList& frames) const {
  constexpr size_t max_trees = 12;
  std::vector<std::pair<uint32_t, CausalShape>> trees;  // Each with its site's frame.
  Numbering<std::pair<uint32_t, std::string_view>> numbers;
  for (const auto& [key, shape] : causal_.shapes()) {
    const uint32_t site = frames.table().number_of(ledger, finder, finder.site(key.first));
    const uint32_t number =
        numbers.of(std::pair(site, key.second), [&](uint32_t) { trees.emplace_back(site, CausalShape{}); });
    trees[number - 1].second.merge(*shape);
  }
  // Giving pages back is worth seeing, but after what took them.
  std::ranges::stable_sort(trees, std::greater<>(), [](const auto& tree) {
    return std::tuple(!tree.second.frees, tree.second.page_bytes, tree.second.root.bytes);
  });
  for (const auto& [site, shape] : trees | std::views::take(max_trees))
    view.pages.causal.push_back({frames.site(site), shape.example_operation, shape.root});
  note_cut(view, max_trees, trees.size(), "causal trees, the smallest", "roots");
}

}  // namespace tinyprof::analyzer::html
