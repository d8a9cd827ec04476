#include "analyzer/resident/mapped_main_arena.h"

#include <algorithm>

#include "shared/base/spans.h"

namespace tinyprof::analyzer {
namespace {

// A large block has a mapping to itself, with room for its header and its alignment.
bool is_one_blocks_mapping(const SnapshotState& state, Span mapping) {
  const auto block = std::ranges::lower_bound(state.blocks, mapping.start, {}, &PlacedBlock::address);
  if (block == state.blocks.end() || block->address >= mapping.end) return false;
  const uint64_t alignment = block->address & -block->address;
  const auto next = std::next(block);
  return (next == state.blocks.end() || next->address >= mapping.end) &&
         block->len + alignment + 2 * ledger::page_bytes >= mapping.size();
}

}  // namespace

void add_mapped_main_heaps(SnapshotState& state) {
  using ledger::Snapshot;
  Snapshot& snapshot = state.snapshot;
  if (!state.glibc || !state.every_block ||
      std::ranges::count(snapshot.regions, MappingKind::heap, &Snapshot::Region::kind) != 0) {
    return;
  }
  std::vector<Span> thread_heaps;
  for (const Snapshot::ArenaHeap& heap : snapshot.arena_heaps) append(thread_heaps, heap.span);

  std::vector<Snapshot::ArenaHeap> found;
  size_t newest = 0;
  uint64_t newest_seq = 0;
  for (const auto& [start, range] : state.owners.ranges()) {
    const Span span{start, range.end};
    const PageOwner& owner = range.value;
    if (owner.use != PageOwner::Use::heap || !owner.caller.is_libc || bytes_within(snapshot.present, span) == 0 ||
        bytes_within(thread_heaps, span) != 0 || is_one_blocks_mapping(state, span)) {
      continue;
    }
    if (owner.seq > newest_seq) {
      newest_seq = owner.seq;
      newest = found.size();
    }
    found.push_back({.span = span});
  }
  if (found.empty()) return;
  found[newest].newest = true;
  snapshot.arena_heaps.insert(snapshot.arena_heaps.end(), found.begin(), found.end());
  std::ranges::sort(snapshot.arena_heaps, {}, [](const Snapshot::ArenaHeap& heap) { return heap.span.start; });
}

}  // namespace tinyprof::analyzer
