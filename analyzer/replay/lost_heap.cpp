#include "analyzer/replay/lost_heap.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>

#include <tuple>

#include "analyzer/replay/block_table.h"
#include "analyzer/replay/consumer.h"
#include "shared/base/error.h"

namespace tinyprof::analyzer {

LostHeap LostHeap::of(ledger::LostBlocks listed, const Stacks& stacks, BlockTable<Block>& live) {
  LostHeap lost{std::move(listed.ancestries), std::move(listed.groups), {}};
  for (auto& ancestry : lost.ancestries) {
    for (uint32_t& stack : ancestry.stacks) stack = stacks.find(stack);
  }
  for (auto& group : lost.groups) group.stack = stacks.find(group.stack);

  absl::flat_hash_map<std::tuple<uint32_t, StackIndex, uint32_t>, size_t> places;
  for (const auto& [group, id_steps] : listed.members) {
    uint64_t id = 0;
    for (const int64_t step : id_steps) {
      id += static_cast<uint64_t>(step);
      const Block* block = live.find(id);
      if (block == nullptr || !block->heap) {
        throw Error("InvalidNote", fmt::format("the scan lists allocation {} as lost, which is no live block", id));
      }
      if (!block->in_window) continue;
      const auto [place, added] = places.try_emplace({group, block->stack, block->thread}, lost.parts.size());
      if (added) lost.parts.push_back({group, block->stack, block->thread});
      lost.parts[place->second].bytes += block->len;
      ++lost.parts[place->second].blocks;
    }
  }
  return lost;
}

}  // namespace tinyprof::analyzer
