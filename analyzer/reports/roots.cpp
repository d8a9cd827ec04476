// `roots`: each tree of calls, such as new -> malloc -> brk, charged to the call that began it.
#include <algorithm>

#include "analyzer/costs/sampling.h"
#include "analyzer/ranking/flags.h"
#include "analyzer/reports/reports.h"
#include "analyzer/reports/root_counter.h"
#include "analyzer/reports/roots_tree.h"
#include "analyzer/reports/v3_rows.h"

namespace tinyprof::analyzer {
namespace {

using ledger::Layer;
using Group = RootCounter::Group;

// In the two orders, `~` puts the larger value first.
void sort_groups(std::vector<Group>& groups, SortValue value, const Stacks& stacks) {
  std::ranges::sort(groups, {}, [&](const Group& group) {
    const RootCounters& counters = group.counters;
    return std::tuple(~value(counters), ~counters.roots, ~counters.requested_bytes, ~counters.trees.all_operations(),
                      group.call, stacks[group.stack].id);
  });
}

void sort_sources(std::vector<RootSource>& sources, SortValue value) {
  std::ranges::sort(sources, {}, [&](const RootSource& source) {
    return std::tuple(~value(source.counters), ~source.counters.roots, ~source.counters.requested_bytes,
                      source.key.site, source.key.caller, source.key.call);
  });
}

// All but `roots`, which the summary follows with more.
void add_counters(Row& row, const RootCounters& counters) {
  const auto operations = [&](Layer layer) { return counters.trees.operations[static_cast<size_t>(layer)]; };
  row.number("root_requested_bytes", counters.requested_bytes)
      .number("live_allocations", counters.lifetime.blocks)
      .number("live_bytes", counters.lifetime.bytes)
      .number("high_water_live_bytes", counters.lifetime.high_water)
      .number("causal_operations", counters.trees.all_operations())
      .number("logical_operations", operations(Layer::logical_allocator))
      .number("backing_operations", operations(Layer::backing_boundary))
      .number("physical_operations", operations(Layer::physical_page))
      .number("backing_requested_bytes", counters.trees.backing_bytes)
      .number("physical_requested_bytes", counters.trees.physical_bytes)
      .number("max_depth", counters.trees.depth);
}

void add_totals(Row& row, RootCounter& counter) {
  const RootCounters totals = counter.totals();
  uint64_t failed = 0;
  for (const Group& group : counter.groups()) failed += group.call.failed ? group.counters.roots : 0;
  row.number("roots", totals.roots).number("successful", totals.roots - failed).number("failed", failed);
  add_counters(row, totals);
}

void write_source(const Invocation& invocation, const Ledger& ledger, const RootSource& source) {
  Row row(invocation.out(), invocation.format(), "causal_root_source", "root_source");
  add_call(row, source.key.call);
  add_counters(row.number("roots", source.counters.roots), source.counters);
  add_source(row.number("unique_stacks", source.stacks), ledger, source.key);
}

void write_stack(const Invocation& invocation, const Ledger& ledger, const Group& group, uint64_t frame_limit) {
  const FrameRows frames(ledger, group.stack, frame_limit);
  {
    Row row(invocation.out(), invocation.format(), "causal_root_stack", "root_stack");
    add_stack_id(row, ledger, group.stack);
    add_call(row, group.call);
    add_counters(row.number("roots", group.counters.roots), group.counters);
    frames.add_counts(row);
  }
  frames.write(invocation, "causal_root_stack_frame", "root_site", "stack_id", ledger.stacks[group.stack].id);
}

int run_roots(const Invocation& invocation) {
  const Limits limits = Limits::of(invocation, "InvalidCausalRootReportLimit");
  if (invocation.draws_tree()) {
    draw_roots(invocation);
    return 0;
  }
  invocation.refuse({"--alloc-fn"}, "goes with --format tree; the other formats keep every frame");
  Analysis analysis = invocation.analysis();
  RootCounter counter;
  const Ledger ledger = analysis.replay_command({&counter});
  analysis.require_heap();
  require_every_block(ledger, "roots");

  std::vector<Group>& groups = counter.groups();
  const std::string selection = invocation.value("--selection");
  if (selection == "allocations") counter.keep_allocations();
  std::vector<RootSource> sources = counter.sources(ledger.stacks);
  std::string sort = invocation.value("--sort");
  sort_groups(groups, sort_value(sort), ledger.stacks);
  sort_sources(sources, sort_value(sort));
  std::ranges::replace(sort, '-', '_');

  const std::string detail = invocation.value("--detail");
  const size_t shown_sources = detail == "summary" ? 0 : std::min<uint64_t>(limits.top, sources.size());
  const size_t shown_stacks = detail == "full" ? std::min<uint64_t>(limits.top, groups.size()) : 0;
  analysis.write_gaps(invocation.out(), invocation.format());
  {
    Row row(invocation.out(), invocation.format(), "causal_root_summary", "causal_roots");
    add_status(row, ledger);
    add_totals(row.word("selection", selection).word("sort", sort), counter);
    row.number("source_groups", sources.size())
        .number("displayed_sources", shown_sources)
        .number("root_stacks", groups.size())
        .number("displayed_stacks", shown_stacks);
    add_provenance(row, ledger, analysis.options().window, "root_operation");
  }
  for (const RootSource& source : std::span(sources).first(shown_sources)) write_source(invocation, ledger, source);
  for (const Group& group : std::span(groups).first(shown_stacks))
    write_stack(invocation, ledger, group, limits.frames);
  return 0;
}

}  // namespace

Command roots_command() {
  return {
      "roots",
      "Each tree of calls, such as new -> malloc -> brk, charged to the call that began it",
      {recording_argument(),
       tree_format_flag(),
       alloc_fn_flag(),
       top_flag(),
       frames_flag(),
       {"--selection", "WHICH", "Roots that allocate, or frees and resizes too", "allocations", {"allocations", "all"}},
       {"--sort", "KEY", "What comes first", "high-water", {"high-water", "backing-bytes", "requested-bytes", "roots"}},
       {"--detail", "LEVEL", "Totals, then sources, then stacks", "full", {"summary", "sources", "full"}}},
      {"tinyprof-analyze roots RECORDING --top 5",
       "tinyprof-analyze roots RECORDING --scope root/load --sort backing-bytes --detail sources"},
      run_roots};
}

}  // namespace tinyprof::analyzer
