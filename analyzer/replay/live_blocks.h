// Follows blocks from allocation to release, and tells the consumers of each change.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <array>
#include <cstdint>
#include <vector>

#include "analyzer/replay/block_table.h"
#include "analyzer/replay/consumer.h"
#include "shared/checkpoint/checkpoint.h"

namespace tinyprof::analyzer {

// An operation, with what the replay has worked out about it.
struct Operation {
  const ledger::Event& event;
  StackIndex stack;
  bool in_window;
};

// v3 matches blocks by their id, and by their address when they have none.
constexpr uint64_t block_key(const ledger::Event& event, uint64_t address) {
  return event.allocation_id != 0 ? event.allocation_id : address;
}

class LiveBlocks {
 public:
  LiveBlocks(ReplayResult& ledger, const std::vector<Consumer*>& consumers);

  // Each throws for a block that breaks v3's rules of identity.
  void allocate(const Operation& operation, bool heap);
  void release(const Operation& operation);
  bool resize(const Operation& operation);  // False for an unknown block.
  // A successful call whose block cannot be followed.
  void count_call(const Operation& operation, bool heap);

  // The shortcut for calls that are all in the window or all outside it. Takes those at the start of the run that have
  // a size, a stack and an ordinary block, and removes them from it. Gives the operation id of the last, or 0.
  uint64_t take_calls(ledger::CallRun& run, bool in_window);

  // For going on from a checkpoint, in this order. Only the heap's consumers are told, and no block has its thread.
  void release_all_but(const std::function<bool(uint64_t key)>& stays, const ledger::Event& event);
  void restore(const Operation& allocation);
  void restore_newest(std::span<const ledger::HeapState::Newest> newest);
  // The blocks of the window that would be temporary if they were freed now.
  std::vector<uint64_t> newest_in_window();

  BlockTable<Block>& table() { return table_; }
  uint32_t thread_index(uint32_t thread) { return thread == last_thread_ ? last_index_ : switch_thread(thread); }
  // After a note that may give an id another index.
  void forget_last_thread() { last_thread_ = UINT64_MAX; }
  // For ReplayResult::pool: the blocks of these allocators are announced in place of the heap's.
  void add_to_pool(uint32_t allocator_id) { pool_ids_.insert(allocator_id); }

 private:
  [[nodiscard]] bool counts_as_heap(const ledger::Event& event, bool heap) const {
    return ledger_.pool ? is_annotated(event) && pool_ids_.contains(event.allocator_id) : heap;
  }
  Block new_block(const Operation& operation, bool heap, bool root);
  // Whether a new block can be followed under this key.
  bool make_room(const Operation& operation, uint64_t key, bool root);
  bool resolve_clash(const Operation& operation, uint64_t key, bool root);
  void announce(const Block& block, const BlockChange& change);
  template <bool large_table>
  uint64_t take_calls_with(ledger::CallRun& run, bool in_window);
  uint32_t switch_thread(uint32_t thread);
  uint64_t& newest_key(uint32_t thread) { return newest_keys_[first_entries_[thread]]; }

  ReplayResult& ledger_;
  BlockTable<Block> table_;
  std::array<CallChange, 258> changes_;
  uint64_t highest_key_ = 0;  // No key above it has been in the table.
  std::vector<Consumer*> heap_consumers_;
  std::vector<Consumer*> root_consumers_;
  std::vector<Consumer*> annotated_consumers_;
  std::vector<Consumer*> owned_consumers_;
  absl::flat_hash_set<uint32_t> pool_ids_;

  std::vector<uint32_t> first_entries_;  // NamedThread::first by Block::thread, kept dense for the fast path.
  std::vector<uint64_t> newest_keys_;    // Each thread's latest heap allocation, by that.
  uint64_t last_thread_ = UINT64_MAX;
  uint32_t last_index_ = 0;
  uint32_t last_ended_thread_ = UINT32_MAX;  // Stand-ins count down from here, far above the kernel's ids.
};

}  // namespace tinyprof::analyzer
