#include "runner/scan/lost_structures.h"

#include <absl/container/flat_hash_map.h>

#include <array>

#include "runner/scan/ancestries.h"

namespace tinyprof::runner {
namespace {

constexpr size_t max_ids_in_entry = 2000;  // So that it fits a note.

// The strongly connected components of the lost blocks: each is one block, or blocks that all lead to one another.
struct Components {
  explicit Components(size_t count) : of_block(count), blocks(count) {}
  PageArray<uint32_t> of_block;
  // Component by component. Pointers lead only to earlier ones.
  PageArray<BlockNumber> blocks;
  size_t size = 0;
};

// Pearce's form of Tarjan's algorithm, without recursion. `of_block` is first a block's lowest reachable visit, from 1,
// and then its component's number, which counts down from the top so that it is above every visit.
Components find_components(const HeapGraph& graph, const std::vector<bool>& reachable) {
  struct Frame {
    BlockNumber block;
    uint32_t next_edge : 31;
    bool is_first : 1;  // No block that was visited earlier is in its component, as far as is known.
  };
  const BlockNumber count = graph.blocks.count();
  Components found(count);
  PageArray<uint32_t>& low = found.of_block;
  PageArray<Frame> path(count);
  PageArray<BlockNumber> waiting(count);
  size_t depth = 0;
  size_t waiting_count = 0;
  uint32_t visits = 0;
  uint32_t component = UINT32_MAX;
  const auto enter = [&](BlockNumber block) {
    low[block] = ++visits;
    path[depth++] = {block, graph.first_edge[block] & max_edges, true};
  };
  for (BlockNumber start = 0; start < count; ++start) {
    if (!reachable[start] && low[start] == 0) enter(start);
    while (depth != 0) {
      Frame& frame = path[depth - 1];
      const BlockNumber block = frame.block;
      if (frame.next_edge < graph.first_edge[block + 1]) {
        const BlockNumber target = graph.edges[frame.next_edge];
        if (!reachable[target] && low[target] == 0) {
          enter(target);
          continue;
        }
        if (!reachable[target] && low[target] < low[block]) {
          low[block] = low[target];
          frame.is_first = false;
        }
        ++frame.next_edge;
        continue;
      }
      --depth;
      waiting[waiting_count++] = block;
      if (!frame.is_first) continue;
      for (const uint32_t visit = low[block]; waiting_count != 0 && low[waiting[waiting_count - 1]] >= visit;) {
        low[found.blocks[found.size++] = waiting[--waiting_count]] = component;
      }
      --component;
    }
  }
  return found;
}

class Grouper {
 public:
  explicit Grouper(const HeapGraph& graph) : graph_(graph) {}

  // `head` is none for a head itself. Gives the group.
  uint32_t add(BlockNumber block, std::optional<uint32_t> head, uint32_t ancestry) {
    const Key key{graph_.blocks.stack(block), head.value_or(UINT32_MAX), ancestry, graph_.types[block]};
    if (key != recent_key_ || lost_.groups.empty()) {
      const auto [entry, added] = numbers_.try_emplace(key, lost_.groups.size());
      if (added) {
        lost_.groups.push_back({key[0], head.value_or(entry->second), ancestry, key[3]});
        tails_.emplace_back();
      }
      recent_key_ = key;
      recent_ = entry->second;
    }
    ledger::LostBlocks::Group& group = lost_.groups[recent_];
    Tail& tail = tails_[recent_];
    if (group.blocks++ % max_ids_in_entry == 0) {
      tail = {lost_.members.size(), 0};
      lost_.members.push_back({recent_, {}});
    }
    group.bytes += graph_.blocks.span(block).size();
    const auto id = static_cast<int64_t>(graph_.blocks.id(block));
    lost_.members[tail.entry].id_steps.push_back(id - std::exchange(tail.id, id));
    return recent_;
  }

  ledger::LostBlocks take() { return std::move(lost_); }

 private:
  using Key = std::array<uint32_t, 4>;
  struct Tail {
    size_t entry;
    int64_t id;
  };

  const HeapGraph& graph_;
  ledger::LostBlocks lost_;
  std::vector<Tail> tails_;  // By group.
  absl::flat_hash_map<Key, uint32_t> numbers_;
  Key recent_key_{};
  uint32_t recent_ = 0;
};

}  // namespace

ledger::LostBlocks group_lost_blocks(const HeapGraph& graph, const std::vector<bool>& reachable) {
  const Components components = find_components(graph, reachable);
  // What the components that point to each one have passed on. Both are stored plus 1, so that 0 is none.
  struct Inherited {
    uint32_t head;
    uint32_t ancestry;
  };
  PageArray<Inherited> inherited(components.size);
  const auto inherited_by = [&](BlockNumber block) -> Inherited& { return inherited[~components.of_block[block]]; };
  Ancestries ancestries(components.size);
  Grouper grouper(graph);
  for (size_t end = components.size, first = 0; end != 0; end = first) {
    Inherited& own = inherited_by(components.blocks[end - 1]);
    for (first = end - 1; first != 0 && &inherited_by(components.blocks[first - 1]) == &own;) --first;
    const std::span<const BlockNumber> members(&components.blocks[first], end - first);

    uint32_t ancestry = own.ancestry - 1;
    for (const BlockNumber block : members) ancestry = ancestries.with_stack(ancestry, graph.blocks.stack(block));
    const BlockNumber head =
        own.head != 0 ? no_block
                      : std::ranges::min(members, {}, [&](BlockNumber block) { return graph.blocks.id(block); });
    if (head != no_block) own.head = grouper.add(head, std::nullopt, ancestry) + 1;
    for (const BlockNumber block : members) {
      if (block != head) grouper.add(block, own.head - 1, ancestry);
      for (const BlockNumber target : graph.targets_of(block)) {
        if (reachable[target] || &inherited_by(target) == &own) continue;
        Inherited& next = inherited_by(target);
        if (next.head == 0) next.head = own.head;
        next.ancestry = ancestries.united(next.ancestry - 1, ancestry) + 1;
      }
    }
  }
  ledger::LostBlocks lost = grouper.take();
  lost.ancestries = ancestries.list();
  return lost;
}

}  // namespace tinyprof::runner
