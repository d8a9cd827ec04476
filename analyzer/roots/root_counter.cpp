#include "analyzer/roots/root_counter.h"

#include <algorithm>

namespace tinyprof::analyzer {

void TreeMetrics::count(const ledger::Event& event) {
  ++operations[static_cast<size_t>(event.layer)];
  if (event.layer == ledger::Layer::backing_boundary) backing_bytes += requested_bytes(event);
  if (event.layer == ledger::Layer::physical_page) physical_bytes += requested_bytes(event);
}

void TreeMetrics::merge(const TreeMetrics& other) {
  for (size_t layer = 0; layer < operations.size(); ++layer) operations[layer] += other.operations[layer];
  backing_bytes += other.backing_bytes;
  physical_bytes += other.physical_bytes;
  depth = std::max(depth, other.depth);
}

void Lifetime::change(std::optional<uint64_t> before, std::optional<uint64_t> after) {
  if (before) {
    if (blocks == 0 || bytes.now < *before) {
      throw Error("InvalidCausalRootLifetime", "a root gives back more than it has live");
    }
    --blocks;
    bytes.remove(*before);
  }
  if (after) {
    ++blocks;
    bytes.add(*after);
  }
}

void RootCounters::merge(const RootCounters& other) {
  roots += other.roots;
  requested_bytes += other.requested_bytes;
  trees.merge(other.trees);
}

Wide RootCounters::value(RootMetric metric) const {
  return std::array<Wide, names<RootMetric>.size()>{lifetime.bytes.peak, trees.backing_bytes, requested_bytes,
                                                    roots}[static_cast<size_t>(metric)];
}

void RootCounter::operation(const ledger::Event& event, StackIndex stack, bool in_window) {
  TreeMetrics tree;
  if (!children_.empty()) {
    if (const auto children = children_.extract(event.operation_id)) tree = children.mapped();
  }
  // A lifecycle event hands its children on to its parent, and is no level or root itself.
  const bool counts = ledger::is_memory_operation(event.kind);
  if (counts) tree.count(event);
  if (event.parent_operation_id != 0) {
    if (counts) ++tree.depth;
    children_[event.parent_operation_id].merge(tree);
  } else if (counts && in_window) {
    groups_.at(stack, CallClass::of(event)).merge({1, requested_bytes(event), tree, {}});
  }
}

void RootCounter::root_block_changed(const BlockChange& change) {
  const Block& block = change.before != nullptr ? *change.before : *change.after;
  if (!block.first_in_window) return;
  const auto len = [](const Block* state) { return state != nullptr ? std::optional(state->len) : std::nullopt; };
  const Step step{groups_.index_of(block.first_stack, {ledger::Kind::alloc, block.layer, block.producer}),
                  len(change.before), len(change.after)};
  lifetime_.change(step.before, step.after);
  groups()[step.group].counters.lifetime.change(step.before, step.after);
  if (postponed_.empty() && ledger_->stacks[block.first_stack].leaf != 0) {
    apply_to_source(step);
  } else {
    postponed_.push_back(step);
  }
}

void RootCounter::apply_to_source(const Step& step) {
  Group& group = groups()[step.group];
  Lifetime*& lifetime = group.counters.source_lifetime;
  if (lifetime == nullptr) lifetime = &source_lifetimes_[SourceKey::of(group.call, group.stack, ledger_->stacks)];
  lifetime->change(step.before, step.after);
}

void RootCounter::end(const ReplayResult& /*ledger*/) {
  for (const Step& step : postponed_) apply_to_source(step);
}

void RootCounter::keep_allocations() {
  std::erase_if(groups(), [](const Group& group) { return !group.call.allocates(); });
}

RootCounters RootCounter::totals() {
  RootCounters totals;
  totals.lifetime = lifetime_;
  for (const Group& group : groups()) totals.merge(group.counters);
  return totals;
}

std::vector<RootSource> RootCounter::sources(const Stacks& stacks) {
  std::map<SourceKey, RootSource> by_key;
  for (const Group& group : groups()) {
    RootSource& source = by_key[SourceKey::of(group.call, group.stack, stacks)];
    source.counters.merge(group.counters);
    ++source.stacks;
  }
  std::vector<RootSource> sources;
  for (auto& [key, source] : by_key) {
    source.key = key;
    source.counters.lifetime = source_lifetimes_[key];
    sources.push_back(source);
  }
  return sources;
}

}  // namespace tinyprof::analyzer
