// A snapshot of the resident pages, together with the live blocks and the mappings at that point in the ledger.
#pragma once

#include <cstdint>
#include <vector>

#include "analyzer/resident/allocator_model.h"
#include "analyzer/resident/breakdown.h"
#include "analyzer/resident/page_owners.h"

namespace tinyprof::analyzer {

struct PlacedBlock {
  uint64_t address = 0;
  uint64_t len = 0;
  StackIndex stack = 0;
  uint32_t born : 31 = 0;  // How many snapshots came before it.
  bool from_pymalloc : 1 = false;

  // `of_malloc` is the process's.
  [[nodiscard]] Allocator allocator(Allocator of_malloc) const {
    return from_pymalloc ? Allocator::pymalloc : of_malloc;
  }
};

// The sums of the live blocks that are not followed one by one.
struct SmallBlocks {
  uint64_t bytes = 0;
  uint64_t overhead = 0;
};

struct SnapshotState {
  ledger::Snapshot snapshot;
  PageOwners owners;
  std::vector<PlacedBlock> blocks;  // By address.
  SmallBlocks small_blocks;
  std::vector<Span> cached_chunks;

  Allocator allocator = Allocator::other;
  bool heap_recorded = false;
  bool every_block = false;  // `blocks` has them all.
  bool joined_late = false;  // The ledger begins at a fork or an attach.
  uint64_t sample_bytes = 0;
  uint64_t most_copied = 0;  // Since a fork. 0 unless the regions say how much of them is shared.
};

// Fills in all of the breakdown that depends on the pages.
void attribute_rss(const SnapshotState& state, Breakdown& breakdown);

}  // namespace tinyprof::analyzer
