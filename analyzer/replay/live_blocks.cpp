#include "analyzer/replay/live_blocks.h"

#include <fmt/core.h>

#include <algorithm>

#include "shared/base/error.h"

namespace tinyprof::analyzer {
namespace {

static_assert(sizeof(Block) == 24, "with its key and the table's slack, a live block must stay under 64 bytes");

[[noreturn]] void throw_duplicate(const ledger::Event& event) {
  const std::string block = event.allocation_id != 0 ? fmt::format("allocation id {}", event.allocation_id)
                                                     : fmt::format("address {:#x}", event.address);
  throw Error("DuplicateCausalAllocation",
              fmt::format("operation {} gives out {}, which is still live", event.operation_id, block));
}

[[noreturn]] void throw_no_identity(const ledger::Event& event) {
  throw Error("MissingCausalAllocationIdentity",
              fmt::format("operation {} has a block with neither an allocation id nor an address", event.operation_id));
}

}  // namespace

LiveBlocks::LiveBlocks(ReplayResult& ledger, const std::vector<Consumer*>& consumers) : ledger_(ledger) {
  for (Consumer* consumer : consumers) {
    const Consumer::Interests interests = consumer->interests();
    if (interests.heap) heap_consumers_.push_back(consumer);
    if (interests.root_blocks) root_consumers_.push_back(consumer);
    if (interests.annotated_blocks) annotated_consumers_.push_back(consumer);
    if (interests.owned_blocks) owned_consumers_.push_back(consumer);
  }
}

inline void LiveBlocks::announce(const Block& block, const BlockChange& change) {
  if (block.heap) {
    for (Consumer* consumer : heap_consumers_) consumer->heap_changed(change);
  }
  if (block.root) {
    for (Consumer* consumer : root_consumers_) consumer->root_block_changed(change);
  }
  if (block.annotated) {
    for (Consumer* consumer : annotated_consumers_) consumer->annotated_block_changed(change);
  }
  if (block.owned) {
    for (Consumer* consumer : owned_consumers_) consumer->owned_block_changed(change);
  }
}

inline Block LiveBlocks::new_block(const Operation& operation, bool heap, bool root) {
  const ledger::Event& event = operation.event;
  return {.len = event.len,
          .stack = operation.stack,
          .first_stack = operation.stack,
          .thread = thread_index(event.thread),
          .layer = event.layer,
          .producer = event.producer,
          .heap = counts_as_heap(event, heap),
          .root = root,
          .annotated = is_annotated(event),
          .owned = event.parent_operation_id != 0,
          .in_window = operation.in_window,
          .first_in_window = operation.in_window};
}

inline bool LiveBlocks::make_room(const Operation& operation, uint64_t key, bool root) {
  highest_key_ = std::max(highest_key_, key);
  return (key != 0 && table_.find(key) == nullptr) || resolve_clash(operation, key, root);
}

[[gnu::noinline]] bool LiveBlocks::resolve_clash(const Operation& operation, uint64_t key, bool root) {
  if (key == 0) {
    if (root) throw_no_identity(operation.event);
    return false;
  }
  const Block* present = table_.find(key);
  if (present->root && root) throw_duplicate(operation.event);
  if (present->root) return false;
  // v3 has no rule for empty or nested blocks, so the older one simply ends.
  announce(*present, {.event = operation.event, .key = key, .old_key = key, .before = present});
  table_.erase(key);
  return true;
}

[[gnu::flatten]] void LiveBlocks::allocate(const Operation& operation, bool heap) {
  const ledger::Event& event = operation.event;
  const bool root = event.parent_operation_id == 0 && event.len != 0;
  const uint64_t key = block_key(event, event.address);
  if (!event.tracked || !make_room(operation, key, root)) return count_call(operation, heap);

  const Block& block = table_.insert(key, new_block(operation, heap, root));
  if (block.heap) newest_key(block.thread) = key;
  announce(block, {.event = event, .key = key, .old_key = key, .after = &block, .in_window = operation.in_window});
}

[[gnu::noinline]] void LiveBlocks::count_call(const Operation& operation, bool heap) {
  const Block block = new_block(operation, heap, false);
  if (block.heap) newest_key(block.thread) = 0;
  announce(block, {.event = operation.event, .after = &block, .in_window = operation.in_window});
}

[[gnu::flatten]] void LiveBlocks::release(const Operation& operation) {
  const uint64_t key = block_key(operation.event, operation.event.address);
  Block* slot = key == 0 ? nullptr : table_.find(key);
  if (slot == nullptr) return;
  Block block = *slot;
  if (block.root && operation.event.len == 0) {
    // In v3's lifetimes a free of no bytes ends nothing. For every other purpose the block is gone.
    block.root = slot->heap = slot->annotated = false;
  } else {
    table_.erase(key);
  }
  const bool by_reset = operation.event.kind == ledger::Kind::release && ledger_.pool;
  announce(block, {.event = operation.event,
                   .key = key,
                   .old_key = key,
                   .before = &block,
                   .in_window = operation.in_window,
                   .temporary = newest_key(block.thread) == key && !by_reset});
}

bool LiveBlocks::resize(const Operation& operation) {
  const ledger::Event& event = operation.event;
  const uint64_t key = block_key(event, event.address);
  const uint64_t old_key = event.kind == ledger::Kind::remap ? block_key(event, event.old_address) : key;
  Block* slot = old_key == 0 ? nullptr : table_.find(old_key);
  if (slot == nullptr) return false;

  const Block before = *slot;
  Block after = before;
  after.len = event.len;
  after.stack = operation.stack;
  after.thread = thread_index(event.thread);
  after.in_window = operation.in_window;
  BlockChange change{
      .event = event, .key = key, .old_key = old_key, .before = &before, .in_window = operation.in_window};
  if (key == old_key) {
    *slot = after;
    change.after = &after;
  } else {
    table_.erase(old_key);
    if (make_room(operation, key, before.root)) change.after = &table_.insert(key, after);
  }
  if (after.heap) newest_key(after.thread) = key;
  announce(after, change);
  return true;
}

void LiveBlocks::release_all_but(const std::function<bool(uint64_t)>& stays, const ledger::Event& event) {
  std::vector<uint64_t> keys;
  table_.for_each([&](uint64_t key, const Block& /*block*/) {
    if (!stays(key)) keys.push_back(key);
  });
  std::ranges::sort(keys);
  for (const uint64_t key : keys) {
    const Block block = *table_.find(key);
    table_.erase(key);
    if (!block.heap) continue;
    const BlockChange change{.event = event, .key = key, .old_key = key, .before = &block, .in_window = false};
    for (Consumer* consumer : heap_consumers_) consumer->heap_changed(change);
  }
}

void LiveBlocks::restore(const Operation& allocation) {
  const ledger::Event& event = allocation.event;
  const uint64_t key = event.allocation_id;
  highest_key_ = std::max(highest_key_, key);
  Block made = new_block(allocation, true, !ledger_.pool && event.len != 0);
  made.heap = true;
  const Block& block = table_.insert(key, made);
  const BlockChange change{.event = event, .key = key, .old_key = key, .after = &block, .in_window = block.in_window};
  for (Consumer* consumer : heap_consumers_) consumer->heap_changed(change);
}

void LiveBlocks::restore_newest(std::span<const ledger::HeapState::Newest> newest) {
  std::ranges::fill(newest_keys_, 0);
  for (const auto [id, thread] : newest) {
    Block* block = table_.find(id);
    if (block == nullptr) continue;
    block->thread = thread_index(thread != 0 ? thread : --last_ended_thread_);
    newest_key(block->thread) = id;
  }
}

std::vector<uint64_t> LiveBlocks::newest_in_window() {
  std::vector<uint64_t> keys;
  for (const uint64_t key : newest_keys_) {
    const Block* block = key == 0 ? nullptr : table_.find(key);
    if (block != nullptr && block->in_window && newest_key(block->thread) == key) keys.push_back(key);
  }
  return keys;
}

[[gnu::noinline]] uint32_t LiveBlocks::switch_thread(uint32_t thread) {
  last_thread_ = thread;
  last_index_ = ledger_.threads.index_of(thread);
  if (last_index_ == first_entries_.size()) {
    first_entries_.push_back(ledger_.threads[last_index_].first);
    newest_keys_.push_back(0);
  }
  return last_index_;
}

}  // namespace tinyprof::analyzer
