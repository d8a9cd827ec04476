// `diff`: what changed between two recordings, by function, or between two start-up results.
#include <cmath>

#include "analyzer/figures/unknowns.h"
#include "analyzer/ranking/commands.h"
#include "analyzer/ranking/comparison.h"
#include "analyzer/ranking/flags.h"
#include "analyzer/ranking/startup_results.h"
#include "analyzer/ranking/table.h"
#include "shared/attribution/function_names.h"
#include "shared/support/text.h"
#include "shared/support/units.h"

namespace tinyprof::analyzer {
namespace {

struct HeapDiff {
  std::vector<Cost> costs;
  Change totals;
  std::vector<Change> changes;
  std::optional<std::array<uint64_t, 2>> rss = {};  // Its peak, before and after.
  bool rss_changed = false;                         // By more than its noise.
  size_t displayed = 0;
};

bool has_more_rss(const Measurement& higher, const Measurement& lower) {
  const uint64_t less = lower.figures().rss->bytes;
  return higher.figures().rss->bytes > less + less / 50 + rss_noise(lower, higher);
}

void write_diff_rows(Output& out, const HeapDiff& diff) {
  {
    Row row(out, Format::jsonl, "diff");
    for (const Cost cost : diff.costs) diff.totals.add_fields(row, cost);
    if (const auto& rss = diff.rss) {
      const auto [before, after] = *rss;
      row.number("rss_before", before)
          .number("rss_after", after)
          .signed_number("rss_delta", static_cast<int64_t>(after - before));
    }
    row.number("sites", diff.changes.size()).number("displayed_sites", diff.displayed);
  }
  for (const Change& change : std::span(diff.changes).first(diff.displayed)) {
    Row row(out, Format::jsonl, "diff_site");
    add_place(row, change.place);
    for (const Cost cost : diff.costs) change.add_fields(row, cost);
  }
}

void write_diff_totals(Output& out, const HeapDiff& diff) {
  Table table("<>>>><");
  table.add_faint({"", "before", "after", "change"});
  for (const Cost cost : diff.costs) {
    const uint64_t before = diff.totals.before[cost];
    const uint64_t after = diff.totals.after[cost];
    table.add({std::string(info(cost).name), format_cost(cost, before), format_cost(cost, after),
               before == after ? "none" : diff.totals.text(cost), growth_cell(before, after)});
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
  Table table(std::string(diff.costs.size(), '>') + "<<");
  std::vector<std::string> cells;
  cells.reserve(diff.costs.size());
  for (const Cost cost : diff.costs) cells.emplace_back(info(cost).name);
  table.add_faint(cells);
  for (const Change& change : std::span(diff.changes).first(diff.displayed)) {
    cells.clear();
    for (const Cost cost : diff.costs) cells.push_back(change.text(cost));
    const char* novelty = change.before.values == Costs().values  ? " (new)"
                          : change.after.values == Costs().values ? " (gone)"
                                                                  : "";
    cells.insert(cells.end(), {function_cell(change.place), location_text(change.place) + novelty});
    table.add(cells);
  }
  const size_t more = diff.changes.size() - diff.displayed;
  out.print("\n{}\n", out.styled(Style::heading, count_of(diff.changes.size(), "function") + " changed"));
  table.write(out);
  if (more != 0) out.print("{}\n", out.styled(Style::faint, fmt::format("and {} more; --top N shows them", more)));
}

void diff_recordings(const Invocation& invocation) {
  const uint64_t limit = limit_of(invocation, "--top");
  std::vector<Cost> costs = compared_costs(invocation);
  Measurement before(invocation, "BEFORE", costs);
  before.analysis().require_heap();
  Measurement after(invocation, "AFTER", costs);
  after.analysis().require_heap();
  const std::optional<ledger::PeakRss>& rss_before = before.figures().rss;
  const std::optional<ledger::PeakRss>& rss_after = after.figures().rss;
  std::optional<std::array<uint64_t, 2>> rss;
  if (compares_rss(invocation) && rss_before && rss_after) rss = {rss_before->bytes, rss_after->bytes};
  // Within the noise, every function's resident bytes would differ a little.
  const bool rss_changed = rss && (has_more_rss(after, before) || has_more_rss(before, after));
  if (rss_changed && before.tree.add_cost(Cost::resident) && after.tree.add_cost(Cost::resident))
    costs.push_back(Cost::resident);
  HeapDiff diff{costs, {{}, before.totals(), after.totals()}, changes_between(before, after, costs), rss, rss_changed};
  diff.displayed = std::min<uint64_t>(limit, diff.changes.size());

  Output& out = invocation.out();
  write_ending_of("after", after.analysis(), invocation);
  write_ending_of("before", before.analysis(), invocation);
  write_gaps_of("before", before.analysis(), invocation);
  write_gaps_of("after", after.analysis(), invocation);
  if (invocation.format() == Format::jsonl) {
    write_diff_rows(out, diff);
    return after.tree.leaks().write(out, Format::jsonl);
  }
  write_diff_totals(out, diff);
  write_diff_sites(out, diff);
  after.tree.leaks().write(out, Format::text);
  if (before.is_tree() || after.is_tree()) {
    out.print("{}\n", out.styled(Style::faint, "Sums over all processes; a peak is the highest sum at one moment."));
  }
  if (const auto unseen = UnseenHeap::of(after.analysis(), after.figures())) {
    return out.print("{}.\n", out.styled(Style::warning, unseen->notice()));
  }
  if (!before.analysis().can_replay_again() || !after.analysis().can_replay_again()) return;
  if (diff.changes.empty() || !diff.changes.front().place.named) {
    if (rss_changed)
      out.print("Next: {}\n", invocation.next_command("resident", rss->back() > rss->front() ? "AFTER" : "BEFORE"));
    return;
  }
  const Change& first = diff.changes.front();
  const Cost cost = *std::ranges::find_if(costs, [&](Cost which) { return first.distance(which) != 0; });
  out.print("Next: {} --match {} --depth 6\n",
            next_top_command(invocation, cost, first.after[cost] != 0 ? "AFTER" : "BEFORE"),
            shell_quote(pattern_for(first.place)));
}

void diff_startups(const Invocation& invocation, const StartupResult& before, const StartupResult& after) {
  Output& out = invocation.out();
  const std::vector<StartupChange> changes = changes_between(before, after);
  if (invocation.format() == Format::jsonl) {
    Row(out, Format::jsonl, "startup_diff")
        .number("rounds_before", before.rounds)
        .number("rounds_after", after.rounds)
        .flag("complete", !before.failure && !after.failure);
    for (const StartupChange& change : changes) {
      Row row(out, Format::jsonl, "startup_figure");
      change.add_fields(row);
    }
    return;
  }
  for (const StartupResult* result : {&before, &after}) {
    if (!result->failure) continue;
    const std::string line = fmt::format("incomplete: {}: {}", result->path, *result->failure);
    out.print("{}\n", out.styled(Style::warning, terminal_safe(line)));
  }
  out.print("{}\n", out.styled(Style::heading,
                               fmt::format("Medians of {} and {}", before.rounds, count_of(after.rounds, "round"))));
  Table table("<>>><");
  table.add_faint({"", "before", "after", "change"});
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

int run_diff(const Invocation& invocation) {
  if (const auto results = open_startup_results(invocation, "BEFORE", "AFTER")) {
    diff_startups(invocation, results->first, results->second);
  } else {
    diff_recordings(invocation);
  }
  return 0;
}

}  // namespace

Command diff_command() {
  return {"diff",
          "What changed between two recordings, by function, or between two start-up results",
          with_site_flags({{"BEFORE", "PATH", "A recording, or a startup.json"},
                           {"AFTER", "PATH", "Another of the same kind"},
                           compared_costs_flag(),
                           {"--top", "N", "Show the first N functions", "15"}}),
          {"tinyprof-analyze diff before after", "tinyprof-analyze diff before after --by calls --top 30",
           "tinyprof-analyze diff before/startup.json after/startup.json"},
          run_diff};
}

}  // namespace tinyprof::analyzer
