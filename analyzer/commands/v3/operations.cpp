// `allocations` and `operations`: every call counted where it was made, nested or not, one layer at a time.
#include <algorithm>
#include <map>

#include "analyzer/commands/v3/commands.h"
#include "analyzer/commands/v3/fields.h"
#include "analyzer/costs/sampling.h"

namespace tinyprof::analyzer {
namespace {

struct Counters {
  uint64_t calls = 0;
  Wide bytes = 0;

  void operator+=(const Counters& other) {
    calls += other.calls;
    bytes += other.bytes;
  }
};

using CallGroup = StackGroups<Counters>::Group;

struct Source {
  SourceKey key;
  Counters counters;
  uint64_t stacks = 0;
};

struct CallCounter final : Consumer {
  [[nodiscard]] Interests interests() const override { return {.operations = true}; }
  void operation(const ledger::Event& event, StackIndex stack, bool in_window) override {
    if (in_window && ledger::is_memory_operation(event.kind)) {
      groups.at(stack, CallClass::of(event)) += {1, requested_bytes(event)};
    }
  }
  StackGroups<Counters> groups;
};

// Here and for stacks, `~` puts the larger value first.
std::vector<Source> sorted_sources(const std::vector<CallGroup>& groups, const Stacks& stacks) {
  std::map<SourceKey, Source> by_key;
  for (const CallGroup& group : groups) {
    const SourceKey key = SourceKey::of(group.call, group.stack, stacks);
    Source& source = by_key[key];
    source.key = key;
    source.counters += group.counters;
    ++source.stacks;
  }
  std::vector<Source> sources;
  sources.reserve(by_key.size());
  for (const auto& [key, source] : by_key) sources.push_back(source);
  std::ranges::sort(sources, {}, [](const Source& source) {
    return std::tuple(~source.counters.calls, ~source.counters.bytes, source.key);
  });
  return sources;
}

void add_totals(Row& row, const std::vector<CallGroup>& groups) {
  Counters totals;
  uint64_t failed = 0;
  for (const CallGroup& group : groups) {
    totals += group.counters;
    if (group.call.failed) failed += group.counters.calls;
  }
  row.number("calls", totals.calls)
      .number("successful", totals.calls - failed)
      .number("failed", failed)
      .number("requested_bytes", totals.bytes);
}

void add_counters(Row& row, CallClass call, const Counters& counters) {
  add_call(row, call);
  row.number("calls", counters.calls).number("requested_bytes", counters.bytes);
}

}  // namespace

void write_operations(V3Options options, Selection selection, LayerChoice layer, Output& out) {
  options.recording.replay.operation_ids_optional = true;
  Analysis analysis(options.recording);
  CallCounter counter;
  const ReplayResult ledger = analysis.replay_command({&counter});
  analysis.require_heap();
  if (layer != LayerChoice::physical) require_every_block(ledger, "counting calls above --layer physical");

  std::vector<CallGroup>& groups = counter.groups.all();
  std::erase_if(groups, [&](const CallGroup& group) {
    const bool in_layer = layer == LayerChoice::all || group.call.layer == static_cast<ledger::Layer>(layer);
    return !in_layer || (selection == Selection::allocations && !group.call.allocates());
  });
  std::ranges::sort(groups, {}, [&](const CallGroup& group) {
    return std::tuple(~group.counters.calls, ~group.counters.bytes, group.call, ledger.stacks[group.stack].id);
  });
  const std::vector<Source> sources = sorted_sources(groups, ledger.stacks);
  const size_t shown_sources = std::min<uint64_t>(options.max_rows, sources.size());
  const size_t shown_stacks = std::min<uint64_t>(options.max_rows, groups.size());

  analysis.write_gaps(out);
  {
    Row row(out, "memory_operation_summary", "memory_operations");
    add_status(row, ledger);
    add_totals(row.word("selection", name_of(selection)).word("layer", name_of(layer)), groups);
    row.number("source_groups", sources.size())
        .number("displayed_sources", shown_sources)
        .number("operation_stacks", groups.size())
        .number("displayed_stacks", shown_stacks);
    add_provenance(row, ledger, analysis.window(), "memory_operation");
  }
  for (const Source& source : std::span(sources).first(shown_sources)) {
    Row row(out, "memory_operation_source", "source");
    add_counters(row, source.key.call, source.counters);
    add_source(row.number("unique_stacks", source.stacks), ledger, source.key);
  }
  for (const CallGroup& group : std::span(groups).first(shown_stacks)) {
    const FrameRows frames(ledger, group.stack, options.max_frames);
    {
      Row row(out, "memory_operation_stack", "stack");
      add_stack_id(row, ledger, group.stack);
      add_counters(row, group.call, group.counters);
      frames.add_counts(row);
    }
    frames.write(out, "memory_operation_stack_frame", "operation_site", "stack_id", ledger.stacks[group.stack].id);
  }
}

}  // namespace tinyprof::analyzer
