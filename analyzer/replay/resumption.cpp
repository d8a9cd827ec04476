// The part of Pass that deals with checkpoints: going on from one, and checking one against the events.
//
// To go on from a checkpoint, the live blocks and mappings are brought to what it has. The consumers see the difference
// as frees and allocations at its moment, and then get its sums.
#include <fmt/core.h>

#include <algorithm>

#include "analyzer/replay/pass.h"

namespace tinyprof::analyzer {
namespace {

using ledger::Event;
using ledger::Kind;
using ledger::LiveBlock;
using ledger::PageOperation;

const LiveBlock* block_with_id(std::span<const LiveBlock> blocks, uint64_t id) {
  const auto found = std::ranges::lower_bound(blocks, id, {}, &LiveBlock::id);
  return found != blocks.end() && found->id == id ? &*found : nullptr;
}

// Whether a block that was live at the checkpoint `number` is still the same among these.
bool is_unchanged(std::span<const LiveBlock> later, uint64_t id, uint32_t number) {
  const LiveBlock* block = block_with_id(later, id);
  return block != nullptr && block->resized_after < number;
}

Event allocation_of(const LiveBlock& block, const ledger::CheckpointPlace& place) {
  const bool is_pools = block.call == Call::annotated;
  const bool is_new = block.call == Call::operator_new;
  return {.seq = place.seq,
          .allocation_id = block.id,
          .address = block.address,
          .old_address = block.address,
          .len = block.len,
          .time_ns = place.time_ns,
          .stack_id = block.stack,
          .scope_id = block.scope,
          .kind = Kind::alloc,
          .layer = is_pools || is_new ? ledger::Layer::logical_allocator : ledger::Layer::backing_boundary,
          .producer = is_pools ? ledger::Producer::pool
                      : is_new ? ledger::Producer::process
                               : ledger::Producer::boundary,
          .call = block.call};
}

// Everything between the mappings that were there by the event `seq` is gone.
std::vector<PageOperation> unmappings(const ledger::PageState& pages, uint64_t seq,
                                      const ledger::CheckpointPlace& place) {
  RangeMap<bool> gone;
  gone.assign(0, UINT64_MAX, true);
  for (const PageOperation& mapping : pages.mappings) {
    if (mapping.seq <= seq) gone.erase(mapping.address, mapping.len);
  }
  std::vector<PageOperation> operations;
  for (const auto& [start, range] : gone.ranges()) {
    operations.push_back({.seq = seq,
                          .time_ns = place.time_ns,
                          .address = start,
                          .old_address = start,
                          .old_len = range.end - start,
                          .kind = Kind::unmap,
                          .call = Call::munmap});
  }
  return operations;
}

template <class Step>
std::invoke_result_t<Step> placed_at(const std::string& where, Step step) {
  try {
    return step();
  } catch (const Error& error) {
    throw error.at_unless_placed(where);
  }
}

}  // namespace

LoadedCheckpoint::LoadedCheckpoint(ledger::SegmentReader& reader, const ledger::CheckpointPlace& at)
    : place(at), where(reader.place(at)), definitions(reader.content(at)) {
  state = placed_at(where, [&] { return ledger::decode_checkpoint(std::move(definitions.state)); });
}

const ledger::HeapState* LoadedCheckpoint::heap(const std::optional<std::string>& pool) const {
  if (!pool) return &state.heaps.front();
  const auto found = std::ranges::find(state.heaps.begin() + 1, state.heaps.end(), *pool, &ledger::HeapState::pool);
  return found == state.heaps.end() ? nullptr : &*found;
}

std::span<const LiveBlock> LoadedCheckpoint::blocks(const std::optional<std::string>& pool) const {
  const ledger::HeapState* chosen = heap(pool);
  if (chosen == nullptr) return {};
  if (!blocks_) blocks_ = placed_at(where, [&] { return chosen->blocks.decode(state.stacks); });
  return *blocks_;
}

void Pass::take_definitions(std::span<const Event> events) {
  for (const Event& event : events) {
    if (event.seq <= last_seq_) continue;
    if (event.kind == Kind::trace_start) ledger_.start_ns = event.time_ns;
    window_.includes(event);
    take_other(event, false);
  }
}

bool Pass::would_miss_temporary(const LoadedCheckpoint& later, uint32_t left_at) {
  trees_.look_ahead();
  return std::ranges::any_of(trees_.blocks().newest_in_window(),
                             [&](uint64_t id) { return !is_unchanged(later.blocks(ledger_.pool), id, left_at); });
}

void Pass::resume(ledger::SegmentReader& reader, const LoadedCheckpoint& checkpoint, Entry entry, uint32_t left_at) {
  const auto& [seq, time_ns, file, offset] = checkpoint.place;
  const ledger::Checkpoint& state = checkpoint.state;
  const ledger::HeapState* heap = checkpoint.heap(ledger_.pool);
  const Window& window = options_.window;
  const bool in_window = entry == Entry::by_window && !window.has_start() && left_at == 0;
  placed_at(checkpoint.where, [&] {
    trees_.look_ahead();
    is_defining_ = true;
    reader.define(checkpoint.definitions, *this);
    is_defining_ = false;
    if (ledger_.stacks.in_order() != uint64_t{state.stacks} + 1 || !ledger_.process ||
        (heap != nullptr && heap->folds.size() != ledger::folds_for(ledger_.sample_bytes()))) {
      ledger::packed::throw_damaged("this checkpoint does not fit its definitions");
    }
    for (const ledger::HeapState& pool : std::span(state.heaps).subspan(1)) window_.pool_declared(pool.pool);
    const auto includes = [&](const Event& event) { return entry == Entry::by_window && window_.includes(event); };

    LiveBlocks& live = trees_.blocks();
    const std::span<const LiveBlock> blocks = checkpoint.blocks(ledger_.pool);
    live.release_all_but([&](uint64_t id) { return is_unchanged(blocks, id, left_at); },
                         {.seq = checkpoint.place.seq, .time_ns = checkpoint.place.time_ns, .kind = Kind::free});
    if (left_at != 0) {
      for (const PageOperation& gone : unmappings(state.pages, last_seq_, checkpoint.place))
        trees_.restore(gone, false);
    }
    for (const auto* list : {&state.pages.mappings, &state.pages.protections}) {
      for (const PageOperation& operation : *list) {
        if (operation.seq > last_seq_) trees_.restore(operation, includes(operation.event()));
      }
    }
    for (const LiveBlock& block : blocks) {
      const Event event = allocation_of(block, checkpoint.place);
      if (live.table().find(block.id) == nullptr) live.restore({event, block.stack, includes(event)});
    }
    if (heap != nullptr) live.restore_newest(heap->newest);
    trees_.resume(state.next_operation_id, state.pages.waiting, in_window);
  });

  last_seq_ = ledger_.events = seq;
  ledger_.end_ns = std::max(ledger_.end_ns, time_ns);
  if (in_window) ledger_.window_start_ns = ledger_.start_ns;
  ledger_.untracked_frees = state.untracked_frees;
  ledger_.has_unread_scans |= state.first_scan_seq != 0;
  const Resumption resumption{state, heap, seq, time_ns, in_window, in_window && !window.block_size && !window.scope};
  placed_at(checkpoint.where, [&] {
    for (Consumer* consumer : consumers_) consumer->resumed(resumption);
  });
}

void Pass::audit(const LoadedCheckpoint& checkpoint) {
  trees_.look_ahead();
  const ledger::Checkpoint& state = checkpoint.state;
  placed_at(checkpoint.where, [&] {
    require_match(checkpoint.place.seq == last_seq_, "the number of the last event");
    require_match(uint64_t{state.stacks} + 1 == ledger_.stacks.size(), "the number of stacks");
    require_match(state.untracked_frees == ledger_.untracked_frees, "the frees of unknown blocks");
    const std::span<const LiveBlock> blocks = checkpoint.blocks(ledger_.pool);
    size_t count = 0;
    trees_.blocks().table().for_each([&](uint64_t id, const Block& block) {
      if (!block.heap) return;
      const LiveBlock* saved = block_with_id(blocks, id);
      if (saved == nullptr || saved->len != block.len || saved->stack != block.stack)
        require_match(false, fmt::format("the live block {}", id));
      ++count;
    });
    require_match(count == blocks.size(), "the number of live blocks");
    if (!options_.window.whole()) return;
    const Resumption sums{state, checkpoint.heap(ledger_.pool), last_seq_, checkpoint.place.time_ns, true, true};
    for (Consumer* consumer : consumers_) consumer->audit(sums);
  });
}

}  // namespace tinyprof::analyzer
