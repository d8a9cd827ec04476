// The page: every image in the process tree, and the views of the command and of the largest others.
#include "analyzer/exports/html/export.h"

#include <algorithm>
#include <set>

#include "analyzer/costs/sampling.h"
#include "analyzer/exports/html/bundle.h"
#include "analyzer/exports/html/detail.h"
#include "analyzer/exports/images.h"
#include "analyzer/figures/recording_sum.h"
#include "analyzer/figures/snapshot_costs.h"
#include "analyzer/figures/unknowns.h"
#include "shared/base/text.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace html {
namespace {

// With the script, these keep a page below 5 MB. A command is often only a shell, so the largest other image has
// nearly as much room.
constexpr size_t main_bytes = 1'500'000;
constexpr size_t largest_bytes = 1'200'000;
constexpr size_t other_bytes = 120'000;
constexpr size_t max_others = 7;
constexpr size_t max_rows = 2000;
constexpr size_t max_command_bytes = 200;
constexpr size_t max_reasons = 20;
constexpr size_t max_reason_bytes = 2000;

// The policy forbids every request, whatever the script might do.
constexpr std::string_view page_form = R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>tinyprof</title>
<style>{}</style>
</head>
<body>
<noscript>This page needs JavaScript.</noscript>
<script type="application/json" id="recording">{}</script>
<script>{}</script>
</body>
</html>
)";

HeapFigures heap_totals(const Costs& totals, std::optional<uint64_t> lost, uint64_t sample_bytes) {
  return {totals[Cost::calls], totals[Cost::bytes], totals[Cost::peak], totals[Cost::leaked], lost, sample_bytes};
}

ProcessRow row_of(const Receipt::Process& process, const ImageSummary& summary, const ReplayResult& ledger) {
  ProcessRow row;
  row.pid = process.pid;
  row.command =
      shown((process.origin == Origin::fork ? "(fork) " : "") + shell_command(process.argv), max_command_bytes);
  row.ending = summary.ending();
  row.start_ns = process.start_ns;
  row.end_ns = process.end_ns;
  if (ledger.events > 0 && ledger.heap_recorded())
    row.heap = heap_totals(summary.totals, summary.process.lost_bytes, ledger.sample_bytes());
  if (summary.rss) row.peak_rss = summary.rss->bytes;
  return row;
}

uint64_t size_of(const ProcessRow& row) { return row.heap ? row.heap->peak : row.peak_rss.value_or(0); }

class PageMaker {
 public:
  explicit PageMaker(const Query& query)
      : sum_(query,
             {.costs = {Cost::leaked, Cost::held, Cost::net, Cost::lost, Cost::reachable}, .net_is_optional = true}),
        wrappers_(query.wrappers) {}

  PageData make() {
    for (TreeProfiler& tree : sum_.trees()) {
      for (const RecordedImage& image : tree.analysis().images()) add_image(tree, image);
      tree.finish();
    }
    PageData page;
    page.version = TINYPROF_VERSION;
    const Recording& recording = first().analysis().recording();
    page.command = recording.receipt ? shown(recording.receipt->command) : rows_[recording.main].command;
    page.recordings = sum_.trees().size();
    const Costs totals = sum_.totals();
    if (sum_.heap_recorded())
      page.heap = heap_totals(totals, sum_.all_have_scans() ? std::optional(totals[Cost::lost]) : std::nullopt,
                              sum_.sample_bytes());
    page.peak_rss = sum_.peak_rss();
    add_verdict(page);
    add_remarks(page);
    add_rows(page);
    return page;
  }

  [[nodiscard]] const RecordingSum& sum() const { return sum_; }

 private:
  using Lines = std::vector<std::string>;

  [[nodiscard]] const TreeProfiler& first() const { return sum_.trees().front(); }

  void add_image(TreeProfiler& tree, const RecordedImage& image) {
    constexpr std::array snapshot_costs{Cost::resident, Cost::pinned};
    CausalShapes causal;
    ResidentTracker resident(resident_moments());
    SnapshotCosts snapshots(std::nullopt, snapshot_costs, Split::by_stack);
    const auto added = tree.add(image, {&causal, &resident, &snapshots.consumer()});
    const ReplayResult& ledger = added->ledger;
    const size_t index = rows_.size();
    ProcessRow& row = rows_.emplace_back(row_of(describe_image(image, ledger), tree.figures().images.back(), ledger));
    if (sum_.is_several()) row.command = shown(sum_.name_of(tree), max_command_bytes) + ": " + row.command;

    const bool is_main = index == first().analysis().recording().main && &tree == &first();
    const bool is_other = !is_main && !first().is_primary(image);
    const uint64_t size = size_of(row);
    if (is_other && (size == 0 || (others_.size() == max_others && size <= others_.begin()->first))) return;
    for (const Cost cost : snapshot_costs) snapshots.charge(cost, added->profile);
    SiteFinder finder(ledger, added->profile, wrappers_);
    const Replayed replayed{ledger,
                            added->profile,
                            causal,
                            points_of(resident.rss()),
                            resident_views(resident, ledger, finder),
                            !NetMeter::obstacle(tree.analysis())};
    row.detail = views_within(replayed, wrappers_, is_main ? main_bytes : is_other ? other_bytes : largest_bytes);
    if (!is_other) return;
    others_.emplace(size, index);
    if (others_.size() > max_others) rows_[others_.extract(others_.begin()).value().second].detail.reset();
  }

  void add_verdict(PageData& page) const {
    const Lines endings = sum_.merged_lines([](const TreeProfiler& tree) {
      const Ending& ending = tree.analysis().ending();
      return ending.needs_notice() ? Lines{ending.notice()} : Lines{};
    });
    page.ending = fmt::to_string(fmt::join(endings, ". "));
    page.complete = sum_.complete();
    const Lines reasons = sum_.merged_lines([](const TreeProfiler& tree) { return tree.analysis().reason_lines(); });
    for (const std::string& reason : std::span(reasons).first(std::min(max_reasons, reasons.size()))) {
      page.reasons.push_back(shown(reason, max_reason_bytes));
    }
    if (reasons.size() > max_reasons) page.reasons.emplace_back("And more, which tinyprof-analyze validate lists.");
  }

  static Lines remarks_on(const TreeProfiler& tree) {
    const Analysis& analysis = tree.analysis();
    Lines remarks;
    if (analysis.sample_bytes() > 0) remarks.push_back(sampling_notice(analysis.sample_bytes()));
    for (const std::string& line : analysis.events_read().lines()) remarks.push_back(line + ".");
    for (const std::string& notice : UnseenHeap::notices(tree)) remarks.push_back(notice + ".");
    const ScanCoverage& scans = tree.scans();
    if (analysis.heap_recorded() && !scans.any())
      remarks.push_back(fmt::format("What is lost is unknown, with no scan: {}.", shown(scans.why_not())));
    for (const std::string& notice : scans.notices()) remarks.push_back("Lost and reachable: " + notice);
    const Window& window = analysis.window();
    if (!window.whole()) remarks.push_back("The heap's figures are only for: " + window.describe() + ".");
    if (const auto error = NetMeter::obstacle(analysis))
      remarks.push_back("There is no cost net: " + error->cause() + ".");
    return remarks;
  }

  void add_remarks(PageData& page) {
    page.remarks = sum_.merged_lines(remarks_on);
    const LeakFilter leaks = sum_.leaks();
    if (leaks.has_suppressions()) {
      page.left_out.push_back(fmt::format("{} of leaks, as suppressed.", format_bytes(leaks.suppressed().bytes)));
    }
    if (leaks.runtime().blocks > 0) {
      page.left_out.push_back(
          fmt::format("{} that the runtime keeps to the end, from the leaks; --runtime-leaks shows it.",
                      format_bytes(leaks.runtime().bytes)));
    }
  }

  void add_rows(PageData& page) {
    const size_t primary = &first().primary().image - first().analysis().images().data();
    std::vector<TreePlace> order;
    for (const TreeProfiler& tree : sum_.trees()) {
      const size_t earlier = order.size();
      for (const auto [index, depth] : in_tree_order(tree.figures().images)) order.push_back({earlier + index, depth});
    }
    size_t without_views = 0;
    for (const auto [index, depth] : order) {
      ProcessRow& row = rows_[index];
      if (!row.detail && (row.heap || row.peak_rss)) ++without_views;
      if (!row.detail && page.processes.size() >= max_rows) continue;
      if (index == primary) page.first = page.processes.size();
      row.depth = depth;
      page.processes.push_back(std::move(row));
    }
    if (without_views > 0) {
      page.left_out.push_back(
          fmt::format("The views of the {} smallest of {} process images; export with --pid for one.",
                      format_count(without_views), format_count(rows_.size())));
    }
    if (page.processes.size() < rows_.size()) {
      page.left_out.push_back(
          fmt::format("{} images from the end of the tree; tinyprof-analyze processes has them all.",
                      format_count(rows_.size() - page.processes.size())));
    }
  }

  RecordingSum sum_;
  Wrappers wrappers_;
  std::vector<ProcessRow> rows_;  // One for each image.
  // The size and the row of each image with views, but the command and the primary image.
  std::set<std::pair<uint64_t, size_t>> others_;
};

}  // namespace
}  // namespace html

void export_html(const Query& query, const std::filesystem::path& file) {
  const html::Bundle bundle = html::embedded_bundle();
  Output out(file);
  html::PageMaker maker(query);
  out.print(html::page_form, bundle.style, html::embeddable_json(maker.make()), bundle.script);
  out.finish();
  maker.sum().warn();
}

}  // namespace tinyprof::analyzer
