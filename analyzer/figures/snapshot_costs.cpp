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

SnapshotCosts::SnapshotCosts(const std::optional<At>& at, std::span<const Cost> costs, Split split)
    : moments_(moments_for(at, costs)), split_(split), tracker_(moments_) {
  tracker_.label_blocks([this](const Threads& threads, const Block& block) { return label(threads, block); });
}

StackIndex SnapshotCosts::label(const Threads& threads, const Block& block) {
  if (!block.in_window) return 0;
  if (split_ == Split::by_stack) return block.stack;
  const auto [entry, added] =
      labels_.try_emplace({block.stack, row_thread(split_, threads, block.thread)}, owners_.size());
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

bool SnapshotCosts::lacks_rounding() const {
  const std::optional<Breakdown> breakdown = tracker_.breakdown(moments_.size() - 1);
  return breakdown && !breakdown->rounding_known;
}

std::optional<SnapshotInfo> SnapshotCosts::charge(Cost cost, Profile& profile) {
  const std::optional<Breakdown> breakdown = breakdown_for(cost);
  if (!breakdown) return std::nullopt;
  absl::flat_hash_map<Owner, size_t> rows;
  for (size_t row = 0; row < profile.stacks.size(); ++row)
    rows[{profile.stacks[row].stack, profile.stacks[row].thread}] = row;
  const auto add = [&](std::span<const Charge> charges) {
    for (const Charge& charge : charges) {
      if (charge.stack == 0) continue;
      const Owner owner = split_ == Split::by_stack ? Owner{charge.stack, 0} : owners_[charge.stack];
      const auto [row, added] = rows.try_emplace(owner, profile.stacks.size());
      // A stack that only moves the break, as tcmalloc's do, has no other cost.
      if (added) profile.stacks.push_back({owner.first, owner.second, {}});
      for (Costs* costs : {&profile.stacks[row->second].costs, &profile.totals}) {
        costs->set(cost, {(*costs)[cost] + charge.value, costs->blocks(cost) + charge.blocks});
      }
    }
  };
  if (cost == Cost::pinned) {
    add((*breakdown)[Part::heap_free].stacks);
  } else {
    const auto [blocks, mappings] = breakdown->resident_by_stack();
    add(blocks);
    add(mappings);
  }
  return breakdown->snapshot;
}

}  // namespace tinyprof::analyzer
