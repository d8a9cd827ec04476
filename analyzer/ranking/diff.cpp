// `diff`: what changed between two recordings, by function, or between two start-up results.
#include <cmath>

#include "analyzer/ranking/commands.h"
#include "analyzer/ranking/comparison.h"
#include "analyzer/ranking/flags.h"
#include "analyzer/ranking/function_names.h"
#include "analyzer/ranking/startup_results.h"
#include "analyzer/ranking/table.h"
#include "shared/support/text.h"

namespace tinyprof::analyzer {
namespace {

struct HeapDiff {
  std::vector<Cost> costs;
  Change totals;
  std::vector<Change> changes;
  size_t displayed = 0;
};

void write_diff_rows(Output& out, const HeapDiff& diff) {
  {
    Row row(out, Format::jsonl, "diff");
    for (const Cost cost : diff.costs) diff.totals.add_fields(row, cost);
    row.number("sites", diff.changes.size()).number("displayed_sites", diff.displayed);
  }
  for (const Change& change : std::span(diff.changes).first(diff.displayed)) {
    Row row(out, Format::jsonl, "diff_site");
    add_place(row, change.place);
    for (const Cost cost : diff.costs) change.add_fields(row, cost);
  }
}

void write_diff_totals(Output& out, const HeapDiff& diff) {
  Table table("<>>>>");
  table.add_faint({"", "before", "after", "change"});
  for (const Cost cost : diff.costs) {
    const uint64_t before = diff.totals.before[cost];
    const uint64_t after = diff.totals.after[cost];
    table.add({std::string(info(cost).name), format_cost(cost, before), format_cost(cost, after),
               before == after ? "none" : diff.totals.text(cost), growth_cell(before, after)});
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
  const std::vector<Cost> costs = compared_costs(invocation);
  const Measurement before(invocation, "BEFORE", costs);
  before.analysis.require_heap();
  const Measurement after(invocation, "AFTER", costs);
  after.analysis.require_heap();
  HeapDiff diff{costs, {{}, before.totals, after.totals}, changes_between(before, after, costs)};
  diff.displayed = std::min<uint64_t>(limit, diff.changes.size());

  Output& out = invocation.out();
  write_caveats_of("before", before.analysis, invocation);
  write_caveats_of("after", after.analysis, invocation);
  if (invocation.format() == Format::jsonl) {
    write_diff_rows(out, diff);
    return after.leaks.write(out, Format::jsonl);
  }
  write_diff_totals(out, diff);
  write_diff_sites(out, diff);
  after.leaks.write(out, Format::text);
  if (before.analysis.images().size() + after.analysis.images().size() > 2) {
    out.print("{}\n", out.styled(Style::faint, "Sums over all processes, but the total peak is the largest one's."));
  }
  if (diff.changes.empty() || !diff.changes.front().place.named) return;
  const Change& first = diff.changes.front();
  const Cost cost = *std::ranges::find_if(costs, [&](Cost which) { return first.distance(which) != 0; });
  out.print("Next: {} --by {} --match {} --depth 6\n",
            invocation.next_command("top", first.after[cost] != 0 ? "AFTER" : "BEFORE"), info(cost).name,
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
