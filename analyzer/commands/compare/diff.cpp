// `diff`: what changed between two recordings, by function, or between two start-up results.
#include <cmath>

#include "analyzer/commands/compare/commands.h"
#include "analyzer/commands/compare/comparison.h"
#include "analyzer/commands/compare/startup_results.h"
#include "analyzer/figures/unknowns.h"
#include "analyzer/render/cells.h"
#include "analyzer/render/table.h"
#include "shared/base/text.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

struct HeapDiff {
  std::vector<Cost> costs;
  Change totals;
  std::vector<Change> changes;
  std::optional<std::array<uint64_t, 2>> rss = {};  // Its peak, before and after.
  bool rss_changed = false;                         // By more than its noise.
  size_t displayed = 0;
  bool lost_is_unknown = false;  // On one side at least, so that it is not among `costs`.
};

bool has_more_rss(const Measurement& higher, const Measurement& lower) {
  const uint64_t less = lower.sum.peak_rss().value_or(0);
  return higher.sum.peak_rss().value_or(0) > less + less / 50 + rss_noise(lower, higher);
}

void write_diff_rows(Output& out, const HeapDiff& diff) {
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
    row.number("sites", diff.changes.size()).number("displayed_sites", diff.displayed);
  }
  for (const Change& change : std::span(diff.changes).first(diff.displayed)) {
    Row row(out, "diff_site");
    add_place(row, change.place);
    for (const Cost cost : diff.costs) change.add_fields(row, cost);
  }
}

void write_diff_totals(Output& out, const HeapDiff& diff) {
  StyledTable table("<>>>><");
  table.add({"", "before", "after", "change"}, Style::faint);
  for (const Cost cost : diff.costs) {
    const uint64_t before = diff.totals.before[cost];
    const uint64_t after = diff.totals.after[cost];
    table.add({std::string(info(cost).name), format_cost(cost, before), format_cost(cost, after),
               before == after ? "none" : diff.totals.text(cost), growth_text(cost, before, after)});
  }
  if (const auto& rss = diff.rss) {
    const auto [before, after] = *rss;
    const uint64_t distance = std::max(before, after) - std::min(before, after);
    table.add({"peak RSS", format_bytes(before), format_bytes(after),
               distance == 0 ? "none" : (after > before ? "+" : "-") + format_bytes(distance),
               growth_cell(before, after), distance == 0 || diff.rss_changed ? "" : "within noise"});
  }
  table.write(out);
}

void write_diff_sites(Output& out, const HeapDiff& diff) {
  if (diff.changes.empty()) return out.write("No function changed.\n");
  StyledTable table(std::string(diff.costs.size(), '>') + "<<");
  std::vector<std::string> cells;
  cells.reserve(diff.costs.size());
  for (const Cost cost : diff.costs) cells.emplace_back(info(cost).name);
  table.add(cells, Style::faint);
  for (const Change& change : std::span(diff.changes).first(diff.displayed)) {
    cells.clear();
    for (const Cost cost : diff.costs) cells.push_back(change.text(cost));
    const char* novelty = change.before == Costs() ? " (new)" : change.after == Costs() ? " (gone)" : "";
    cells.insert(cells.end(), {function_cell(change.place), location_text(change.place) + novelty});
    table.add(cells);
  }
  const size_t more = diff.changes.size() - diff.displayed;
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
  std::vector<Cost> costs = options.compared.costs;
  Measurement before(options.before, costs);
  before.sum.require_heap();
  Measurement after(options.after, costs);
  after.sum.require_heap();
  if (const auto named = std::ranges::find_if(costs, needs_scan);
      named != costs.end() && !options.compared.by_default) {
    for (const Measurement* side : {&before, &after}) side->sum.require_scans(*named);
  }
  const bool lost_is_unknown =
      !(before.sum.all_have_scans() && after.sum.all_have_scans()) && std::erase(costs, Cost::lost) != 0;
  const std::optional<uint64_t> rss_before = before.sum.peak_rss();
  const std::optional<uint64_t> rss_after = after.sum.peak_rss();
  std::optional<std::array<uint64_t, 2>> rss;
  const Window& window = after.analysis().window();
  if (options.compared.by_default && !window.excludes_rss() && rss_before && rss_after) rss = {*rss_before, *rss_after};
  // Within the noise, every function's resident bytes would differ a little.
  const bool rss_changed = rss && (has_more_rss(after, before) || has_more_rss(before, after));
  if (rss_changed && before.sum.add_cost(Cost::resident) && after.sum.add_cost(Cost::resident))
    costs.push_back(Cost::resident);
  HeapDiff diff{costs, {{}, before.totals(), after.totals()}, changes_between(before, after, costs), rss, rss_changed};
  diff.displayed = std::min<uint64_t>(options.max_functions, diff.changes.size());
  diff.lost_is_unknown = lost_is_unknown;

  write_diff_caveats(out, before, after);
  if (!out.is_text()) {
    write_diff_rows(out, diff);
    write_diff_scans(out, diff, before, after);
    return after.sum.leaks().write(out);
  }
  if (window.excludes_rss()) out.print("Only what was allocated in the window, so no RSS: {}\n", window.describe());
  write_diff_totals(out, diff);
  write_diff_sites(out, diff);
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
    if (rss_changed && !is_summed)
      out.print("Next: {}\n", (has_more_rss(after, before) ? options.after : options.before).next.report("resident"));
    return;
  }
  const Change& first = diff.changes.front();
  const Cost cost = *std::ranges::find_if(costs, [&](Cost which) { return first.distance(which) != 0; });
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
