// `diff`: what changed between two recordings, by function, or between two start-up results.
#include <cmath>

#include "analyzer/commands/compare/commands.h"
#include "analyzer/commands/compare/heap_diff.h"
#include "analyzer/commands/compare/startup_results.h"
#include "analyzer/figures/unknowns.h"
#include "analyzer/render/cells.h"
#include "analyzer/render/table.h"
#include "shared/base/text.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

void write_diff_rows(Output& out, const HeapDiff& diff, size_t displayed) {
  {
    Row row(out, "diff");
    for (const Cost cost : diff.costs) diff.totals.add_fields(row, cost);
    if (diff.lost_is_unknown) row.null("lost_before").null("lost_after").null("lost_delta");
    if (const auto& rss = diff.rss) {
      const auto [before, after] = *rss;
      row.number("rss_before", before)
          .number("rss_after", after)
          .signed_number("rss_delta", static_cast<int64_t>(after - before));
    }
    row.number("sites", diff.changes.size()).number("displayed_sites", displayed);
  }
  for (const Change& change : std::span(diff.changes).first(displayed)) {
    Row row(out, "diff_site");
    add_place(row, change.place);
    for (const Cost cost : diff.costs) change.add_fields(row, cost);
  }
}

void write_diff_totals(Output& out, const HeapDiff& diff) {
  StyledTable table("<>>>><");
  table.add({"", "before", "after", "change"}, Style::faint);
  for (const HeapDiff::TotalCells& row : diff.total_cells())
    table.add({row.name, row.before, row.after, row.change, row.growth, row.is_noise ? "within noise" : ""});
  table.write(out);
}

void write_diff_sites(Output& out, const HeapDiff& diff, size_t displayed) {
  if (diff.changes.empty()) return out.write("No function changed.\n");
  StyledTable table(std::string(diff.costs.size(), '>') + "<<");
  std::vector<std::string> cells;
  cells.reserve(diff.costs.size());
  for (const Cost cost : diff.costs) cells.emplace_back(info(cost).name);
  table.add(cells, Style::faint);
  for (const Change& change : std::span(diff.changes).first(displayed)) {
    cells.clear();
    for (const Cost cost : diff.costs) cells.push_back(change.text(cost));
    const char* novelty = change.before == Costs() ? " (new)" : change.after == Costs() ? " (gone)" : "";
    cells.insert(cells.end(), {function_cell(change.place), location_text(change.place) + novelty});
    table.add(cells);
  }
  const size_t more = diff.changes.size() - displayed;
  out.print("\n{}\n", out.styled(Style::heading, count_of(diff.changes.size(), "function") + " changed"));
  table.write(out);
  if (more != 0) out.line(Style::faint, "and {} more; --top N shows them", more);
}

// Which scans are compared, or why `lost` is not.
void write_diff_scans(Output& out, const HeapDiff& diff, const Measurement& before, const Measurement& after) {
  for (const auto& [side, measured] : {std::pair("before", &before), std::pair("after", &after)}) {
    const RecordingSum& sum = measured->sum;
    if (std::ranges::any_of(diff.costs, needs_scan) || (diff.lost_is_unknown && !out.is_text())) {
      sum.write_scans(out, side);
    } else if (diff.lost_is_unknown) {
      const auto why_not = [](const TreeProfiler& tree) -> std::vector<std::string> {
        if (tree.scans().any()) return {};
        return {"lost is unknown, with no scan: " + terminal_safe(tree.scans().why_not())};
      };
      for (const std::string& line : sum.merged_lines(why_not)) out.line(Style::faint, "{}: {}", side, line);
    }
  }
}

void write_diff_caveats(Output& out, const Measurement& before, const Measurement& after) {
  if (before.sum.is_several() || after.sum.is_several()) {
    before.sum.write_caveats(out, "before");
    return after.sum.write_caveats(out, "after");
  }
  after.analysis().write_ending(out, "after");
  before.analysis().write_ending(out, "before");
  before.analysis().write_gaps(out, "before");
  after.analysis().write_gaps(out, "after");
}

}  // namespace

void diff_recordings(const DiffOptions& options, Output& out) {
  const HeapDiff diff(options);
  const Measurement& before = diff.before;
  const Measurement& after = diff.after;
  const Window& window = after.analysis().window();
  const size_t displayed = std::min<uint64_t>(options.max_functions, diff.changes.size());

  write_diff_caveats(out, before, after);
  if (!out.is_text()) {
    write_diff_rows(out, diff, displayed);
    write_diff_scans(out, diff, before, after);
    return after.sum.leaks().write(out);
  }
  if (window.excludes_rss()) out.print("Only what was allocated in the window, so no RSS: {}\n", window.describe());
  write_diff_totals(out, diff);
  write_diff_sites(out, diff, displayed);
  write_diff_scans(out, diff, before, after);
  after.sum.leaks().write(out);
  const bool is_summed = before.sum.is_several() || after.sum.is_several();
  if (is_summed) {
    out.line(Style::faint, "Sums of {} before and {} after; a peak is the sum of each recording's own.",
             count_of(before.sum.trees().size(), "recording"), after.sum.trees().size());
  } else if (before.is_tree() || after.is_tree()) {
    out.line(Style::faint, "Sums over all processes; a peak is the highest sum at one moment.");
  }
  const std::vector<std::string> unseen = after.sum.merged_lines(UnseenHeap::notices);
  for (const std::string& line : unseen) out.print("{}.\n", out.styled(Style::warning, line));
  if (!unseen.empty() || !before.sum.can_replay_again() || !after.sum.can_replay_again()) return;
  if (diff.changes.empty() || !diff.changes.front().place.named) {
    if (diff.rss_changed && !is_summed)
      out.print(
          "Next: {}\n",
          (after.sum.peak_rss() > before.sum.peak_rss() ? options.after : options.before).next.report("resident"));
    return;
  }
  const Change& first = diff.changes.front();
  const Cost cost = *std::ranges::find_if(diff.costs, [&](Cost which) { return first.distance(which) != 0; });
  out.print("Next: {} --match {} --depth 6\n", (first.after[cost] != 0 ? options.after : options.before).next.top(cost),
            shell_quote(pattern_for(first.place)));
}

void diff_startups(const StartupResult& before, const StartupResult& after, Output& out) {
  const std::vector<StartupChange> changes = changes_between(before, after);
  if (!out.is_text()) {
    Row(out, "startup_diff")
        .number("rounds_before", before.rounds)
        .number("rounds_after", after.rounds)
        .flag("complete", !before.failure && !after.failure);
    for (const StartupChange& change : changes) {
      Row row(out, "startup_figure");
      change.add_fields(row);
    }
    return;
  }
  for (const StartupResult* result : {&before, &after}) {
    if (!result->failure) continue;
    const std::string line = fmt::format("incomplete: {}: {}", result->path, *result->failure);
    out.line(Style::warning, "{}", terminal_safe(line));
  }
  out.line(Style::heading, "Medians of {} and {}", before.rounds, count_of(after.rounds, "round"));
  StyledTable table("<>>><");
  table.add({"", "before", "after", "change"}, Style::faint);
  for (const StartupChange& change : changes) {
    if (!change.gated && change.before == change.after) continue;
    std::vector<std::string> cells{terminal_safe(change.name), change.text(change.before), change.text(change.after)};
    if (change.before && change.after && change.before != change.after) {
      cells.push_back(growth_cell(*change.before, *change.after));
      if (std::abs(*change.after - *change.before) <= change.noise) cells.emplace_back("within noise");
    }
    table.add(std::move(cells));
  }
  table.write(out);
}

}  // namespace tinyprof::analyzer
