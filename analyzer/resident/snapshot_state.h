// A snapshot of the resident pages, together with the live blocks and the mappings at that point in the ledger.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "analyzer/resident/allocator_model.h"
#include "analyzer/resident/breakdown.h"
#include "analyzer/resident/page_owners.h"

namespace tinyprof::analyzer {

struct PlacedBlock {
  uint64_t address = 0;
  uint64_t len = 0;
  StackIndex stack = 0;
  uint32_t born : 30 = 0;  // How many snapshots came before it.
  bool from_pymalloc : 1 = false;
  bool from_own_new : 1 = false;  // From an operator new that the executable defines.
};

// The live blocks that are not followed one by one.
struct SmallBlocks {
  uint64_t bytes = 0;
  std::vector<uint32_t> count_by_len;
  uint64_t pymalloc_overhead = 0;  // pymalloc's blocks are not in the counts.
};

// What a range of PageOwners is to the heap.
struct HeapPages {
  Allocator allocator = Allocator::other;  // Whose they are, if they are a heap's.
  bool is_allocators_own = false;          // They are, although no heap call mapped them.
};

struct SnapshotState {
  ledger::Snapshot snapshot;
  PageOwners owners;
  std::map<uint64_t, HeapPages> heap_pages;  // For each range of `owners`, by its start.
  std::vector<PlacedBlock> blocks;           // By address.
  SmallBlocks small_blocks;
  std::vector<Span> cached_chunks;
  Span static_heap;  // The part of the executable's data in which there have been blocks.

  Allocator allocator = Allocator::other;        // That serves malloc.
  Allocator of_unseen_pages = Allocator::other;  // See Heaps.
  uint64_t jemalloc_quantum = 16;
  std::optional<ledger::GlibcNote> glibc;  // None in ledgers of earlier releases.
  bool heap_recorded = false;
  bool every_block = false;  // `blocks` has them all.
  bool joined_late = false;  // The ledger begins at a fork or an attach.
  uint64_t sample_bytes = 0;
  uint64_t most_copied = 0;  // Since a fork. 0 unless the regions say how much of them is shared.
};

// Fills in all of the breakdown that depends on the pages.
void attribute_rss(const SnapshotState& state, Breakdown& breakdown);

}  // namespace tinyprof::analyzer
