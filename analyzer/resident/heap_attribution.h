// Divides the heap's resident pages between live blocks, their overhead and free space.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "analyzer/resident/snapshot_state.h"

namespace tinyprof::analyzer {

// Addresses that the allocator hands out, all of one kind.
struct HeapArea {
  Span span;
  Allocator allocator = Allocator::other;
  std::optional<uint64_t> arena;  // As Arena::address; none outside glibc's arenas.
  bool inherited = false;         // It may hold blocks that the ledger does not know.
};

// The resident bytes of inherited areas that are not in a known block.
struct InheritedHeap {
  uint64_t bytes = 0;
  uint64_t touched = 0;  // Those of them that were first touched since the fork or the attach.
};

// `areas` rise and do not overlap.
InheritedHeap attribute_heap(const SnapshotState& state, std::span<const HeapArea> areas, Breakdown& breakdown);

}  // namespace tinyprof::analyzer
