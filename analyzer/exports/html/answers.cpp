#include "analyzer/exports/html/answers.h"

#include <algorithm>
#include <ranges>

namespace tinyprof::analyzer::html {

std::optional<ScanFindings> scan_with_retainers(Analysis& analysis, const ImageProfile& image) {
  // Retainers are of all blocks, which a window's figures are not.
  if (!analysis.window().whole() || !image.profile.scan) return std::nullopt;
  if (image.profile.scan->scan.note.with_retainers) return image.profile.scan;
  const auto has_retainers = [](const Scan& scan) { return scan.note.with_retainers; };
  if (!analysis.can_replay_again() || std::ranges::none_of(image.ledger.scans, has_retainers)) return std::nullopt;
  CostAccumulator accumulator;
  accumulator.need_only(std::array{Cost::reachable});
  accumulator.choose_scan({.needs_retainers = true});
  analysis.replay_again(image.image, {&accumulator});
  return accumulator.take().scan;
}

void note_cut(View& view, size_t kept, size_t all, std::string_view what, std::string_view report) {
  if (kept >= all) return;
  view.left_out.push_back(fmt::format("{} of {} {}; tinyprof-analyze {} has them all.", format_count(all - kept),
                                      format_count(all), what, report));
}

void AnswerMaker::add(const ImageProfile& image, SiteFinder& finder,
                      const std::optional<HistoryCounter::Result>& history,
                      const std::optional<ScanFindings>& with_retainers) {
  leaks_.add(image.ledger, image.profile, finder);
  if (history) histories_.add(image.ledger, image.profile, finder, *history);
  if (!with_retainers) return;
  retainers_.add(image.ledger, with_retainers->names, finder);
  retainer_scans_ns_.push_back(with_retainers->scan.time_ns);
}

void AnswerMaker::fill(View& view, FrameList& frames, size_t max_rows) const {
  fill_leaks(view, frames, max_rows);
  fill_growth(view, frames, max_rows);
  fill_retainers(view, frames, max_rows);
}

void AnswerMaker::fill_leaks(View& view, FrameList& frames, size_t max_rows) const {
  constexpr size_t max_through = 8;
  const auto part = [&](const Place& place, const TypedBlocks& blocks) {
    return Leak::Part{frames.site(place), blocks.bytes(), blocks.blocks_text()};
  };
  const std::vector<LeakSite> sites = leaks_.sites();
  for (const LeakSite& site : sites | std::views::take(max_rows)) {
    Leak& leak = view.answers.leaks.emplace_back(Leak{part(site.place, site.direct), site.indirect.bytes, {}, {}});
    for (const auto& [place, blocks] : site.through | std::views::take(max_through))
      leak.through.push_back(part(place, blocks));
    for (const Place& caller : site.callers) leak.callers.push_back(frames.number_of(caller));
  }
  note_cut(view, max_rows, sites.size(), "leaks, the smallest", "leaks");
  view.answers.unjoined = leaks_.unjoined_text();
}

void AnswerMaker::fill_growth(View& view, FrameList& frames, size_t max_rows) const {
  const std::vector<SiteHistory> sites = histories_.steady();
  for (const SiteHistory& site : sites | std::views::take(max_rows)) {
    view.answers.growth.push_back({frames.site(site.place), rate_text(site.bytes_per_second), site.grown_bytes,
                                   site.from_ns, site.to_ns, site.levels});
  }
  view.answers.can_judge_growth = histories_.can_judge();
  note_cut(view, max_rows, sites.size(), "sites that grow steadily, the slowest", "timeline");
}

void AnswerMaker::fill_retainers(View& view, FrameList& frames, size_t max_rows) const {
  if (retainer_scans_ns_.empty()) return;
  const RetainerTree::Selection selection = retainers_.largest(4 * max_rows);
  for (const Retainer& row : selection.rows) {
    view.answers.retainers.push_back({row.depth, row.retained.bytes, row.root ? row.root_text() : row.own.blocks_text(),
                                      row.root ? std::nullopt : std::optional(frames.site(row.place))});
  }
  view.answers.retainers_remark =
      fmt::format("{} was reachable at {}.", format_bytes(selection.total.bytes),
                  retainer_scans_ns_.size() == 1 ? "the scan at " + format_duration(retainer_scans_ns_.front())
                                                 : "the scans of " + count_of(retainer_scans_ns_.size(), "image"));
  note_cut(view, selection.rows.size(), selection.rows.size() + selection.rows_left_out, "retainers, the smallest",
           "retainers");
}

}  // namespace tinyprof::analyzer::html
