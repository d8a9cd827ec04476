// `roots`: each tree of calls, such as new -> malloc -> brk, charged to the call that began it.
#include <algorithm>

#include "analyzer/commands/v3/commands.h"
#include "analyzer/commands/v3/fields.h"
#include "analyzer/costs/sampling.h"
#include "analyzer/roots/root_counter.h"

namespace tinyprof::analyzer {
namespace {

using ledger::Layer;
using Group = RootCounter::Group;

// In the two orders, `~` puts the larger value first.
void sort_groups(std::vector<Group>& groups, RootMetric metric, const Stacks& stacks) {
  std::ranges::sort(groups, {}, [&](const Group& group) {
    const RootCounters& counters = group.counters;
    return std::tuple(~counters.value(metric), ~counters.roots, ~counters.requested_bytes,
                      ~counters.trees.all_operations(), group.call, stacks[group.stack].id);
  });
}

void sort_sources(std::vector<RootSource>& sources, RootMetric metric) {
  std::ranges::sort(sources, {}, [&](const RootSource& source) {
    return std::tuple(~source.counters.value(metric), ~source.counters.roots, ~source.counters.requested_bytes,
                      source.key.site, source.key.caller, source.key.call);
  });
}

// All but `roots`, which the summary follows with more.
void add_counters(Row& row, const RootCounters& counters) {
  const auto operations = [&](Layer layer) { return counters.trees.operations[static_cast<size_t>(layer)]; };
  row.number("root_requested_bytes", counters.requested_bytes)
      .number("live_allocations", counters.lifetime.blocks)
      .number("live_bytes", counters.lifetime.bytes.now)
      .number("high_water_live_bytes", counters.lifetime.bytes.peak)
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

void write_source(Output& out, const ReplayResult& ledger, const RootSource& source) {
  Row row(out, "causal_root_source", "root_source");
  add_call(row, source.key.call);
  add_counters(row.number("roots", source.counters.roots), source.counters);
  add_source(row.number("unique_stacks", source.stacks), ledger, source.key);
}

void write_stack(Output& out, const ReplayResult& ledger, const Group& group, uint64_t frame_limit) {
  const FrameRows frames(ledger, group.stack, frame_limit);
  {
    Row row(out, "causal_root_stack", "root_stack");
    add_stack_id(row, ledger, group.stack);
    add_call(row, group.call);
    add_counters(row.number("roots", group.counters.roots), group.counters);
    frames.add_counts(row);
  }
  frames.write(out, "causal_root_stack_frame", "root_site", "stack_id", ledger.stacks[group.stack].id);
}

}  // namespace

void write_roots(const RootsOptions& options, Output& out) {
  Analysis analysis(options.recording);
  RootCounter counter;
  const ReplayResult ledger = analysis.replay_command({&counter});
  analysis.require_heap();
  require_every_block(ledger, "roots");

  std::vector<Group>& groups = counter.groups();
  if (options.selection == Selection::allocations) counter.keep_allocations();
  std::vector<RootSource> sources = counter.sources(ledger.stacks);
  const RootMetric metric = options.sort.value_or(RootMetric::high_water);
  sort_groups(groups, metric, ledger.stacks);
  sort_sources(sources, metric);
  std::string sort(name_of(metric));
  std::ranges::replace(sort, '-', '_');
  const size_t shown_sources =
      options.detail == RootsDetail::summary ? 0 : std::min<uint64_t>(options.max_rows, sources.size());
  const size_t shown_stacks =
      options.detail == RootsDetail::full ? std::min<uint64_t>(options.max_rows, groups.size()) : 0;
  analysis.write_gaps(out);
  {
    Row row(out, "causal_root_summary", "causal_roots");
    add_status(row, ledger);
    add_totals(row.word("selection", name_of(options.selection)).word("sort", sort), counter);
    row.number("source_groups", sources.size())
        .number("displayed_sources", shown_sources)
        .number("root_stacks", groups.size())
        .number("displayed_stacks", shown_stacks);
    add_provenance(row, ledger, analysis.window(), "root_operation");
  }
  for (const RootSource& source : std::span(sources).first(shown_sources)) write_source(out, ledger, source);
  for (const Group& group : std::span(groups).first(shown_stacks)) write_stack(out, ledger, group, options.max_frames);
}

}  // namespace tinyprof::analyzer
