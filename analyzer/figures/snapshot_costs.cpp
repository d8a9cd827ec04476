#include "analyzer/figures/snapshot_costs.h"

#include <algorithm>

namespace tinyprof::analyzer {
namespace {

std::vector<At> moments_for(const std::optional<At>& at, std::span<const Cost> costs) {
  if (at) return {*at};
  if (std::ranges::count(costs, Cost::pinned) == 0) return {At::peak()};
  return {At::exit(), At::widest(), At::peak()};
}

}  // namespace

SnapshotCosts::SnapshotCosts(const std::optional<At>& at, std::span<const Cost> costs, CostAccumulator::Split split)
    : moments_(moments_for(at, costs)),
      by_thread_(split == CostAccumulator::Split::by_stack_and_thread),
      tracker_(moments_) {
  tracker_.label_blocks([this](const Block& block) { return label(block); });
}

StackIndex SnapshotCosts::label(const Block& block) {
  if (!block.in_window) return 0;
  if (!by_thread_) return block.stack;
  const auto [entry, added] = labels_.try_emplace({block.stack, block.thread}, owners_.size());
  if (added) owners_.push_back(entry->first);
  return entry->second;
}

std::optional<Breakdown> SnapshotCosts::breakdown_for(Cost cost) const {
  if (cost == Cost::resident) {
    std::optional<Breakdown> breakdown = tracker_.breakdown(moments_.size() - 1);
    return breakdown && breakdown->heap_known ? breakdown : std::nullopt;
  }
  std::optional<Breakdown> most;
  for (size_t moment = 0; moment < moments_.size(); ++moment) {
    std::optional<Breakdown> breakdown = tracker_.breakdown(moment);
    if (!breakdown || !breakdown->free) continue;
    if (!most || breakdown->free->pinned > most->free.value_or(FreeHeap{}).pinned) most = std::move(breakdown);
  }
  return most;
}

std::optional<SnapshotInfo> SnapshotCosts::charge(Cost cost, const ReplayResult& ledger, Profile& profile) {
  const std::optional<Breakdown> breakdown = breakdown_for(cost);
  if (!breakdown) return std::nullopt;
  absl::flat_hash_map<std::pair<StackIndex, uint32_t>, Costs*> of_blocks;
  absl::flat_hash_map<StackIndex, Costs*> of_mappings;
  for (StackCosts& row : profile.stacks) {
    of_blocks[{row.stack, row.thread}] = &row.costs;
    if (row.costs[Cost::mappings] != 0) of_mappings.try_emplace(row.stack, &row.costs);
  }
  const auto add = [&](const auto& rows, const auto& key, const Charge& charge) {
    const auto row = rows.find(key);
    if (charge.stack == 0 || row == rows.end()) return;
    for (Costs* costs : {row->second, &profile.totals}) {
      costs->set(cost, {(*costs)[cost] + charge.value, costs->blocks(cost) + charge.blocks});
    }
  };
  const auto add_blocks = [&](std::span<const Charge> charges) {
    for (const Charge& charge : charges) {
      if (charge.stack == 0) continue;
      const Owner owner = by_thread_ ? owners_[charge.stack] : Owner{charge.stack, 0};
      add(of_blocks, std::pair(owner.first, by_thread_ ? ledger.threads[owner.second] : 0), charge);
    }
  };
  if (cost == Cost::pinned) {
    add_blocks((*breakdown)[Part::heap_free].stacks);
  } else {
    const auto [blocks, mappings] = breakdown->resident_by_stack();
    add_blocks(blocks);
    for (const Charge& charge : mappings) add(of_mappings, charge.stack, charge);
  }
  return breakdown->snapshot;
}

}  // namespace tinyprof::analyzer
