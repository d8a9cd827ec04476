#include "runner/events/heap_events.h"

#include <utility>

namespace tinyprof::runner {
namespace {

using ledger::Event;
using ledger::Kind;
using ledger::Via;
using Maker = HeapBlock::Maker;

constexpr bool is_operator(Call call) { return call >= Call::operator_new && call <= Call::operator_delete_array; }

// Of a call that wraps no other.
constexpr auto maker_by_call = [] {
  std::array<Maker, call_count> makers{};
  for (uint8_t index = 0; index < call_count; ++index)
    makers[index] = is_operator(Call{index})   ? Maker::new_alone
                    : is_pymalloc(Call{index}) ? Maker::pymalloc
                                               : Maker::malloc;
  return makers;
}();

// By HeapBlock::Maker.
constexpr std::array via_by_maker{Via::malloc, Via::operator_and_malloc, Via::malloc, Via::operator_alone};

void place_block(Event& event, const HeapBlock& block) {
  event.address = event.old_address = block.address;
  event.len = event.old_len = block.size;
  event.allocation_id = block.id;
  event.scope_id = block.scope;
}

}  // namespace

// These two follow the block's event.
[[gnu::always_inline]] inline void HeapEvents::count_allocation(const HeapBlock& block, const HeapCall& call,
                                                                bool is_call) {
  accounts_.hold({block.id, block.size, block.stack}, call.head.call, is_call, events_.last_seq(), call.thread->newest);
}

[[gnu::always_inline]] inline void HeapEvents::count_free(const HeapBlock& block, bool may_be_temporary) {
  accounts_.release({block.id, block.size, block.stack}, may_be_temporary, events_.last_seq());
}

ledger::EncodedBlocks HeapEvents::encode_blocks() {
  ledger::BlockEncoder encoder;
  absl::flat_hash_map<uint64_t, uint32_t> still_live;
  blocks_.for_each_by_address([&](const HeapBlock& block) {
    const auto resized = resized_after_.empty() ? resized_after_.end() : resized_after_.find(block.id);
    const uint32_t after = resized == resized_after_.end() ? 0 : still_live.insert(*resized).first->second;
    const Call call = HeapBlock::is_operator(block.maker) ? Call::operator_new
                      : block.maker == Maker::pymalloc    ? Call::pymalloc
                                                          : Call::malloc;
    encoder.add({block.id, block.address, block.size, block.stack, block.scope, after, call});
  });
  resized_after_ = std::move(still_live);
  return encoder.take();
}

void HeapEvents::checkpointed(uint32_t number) {
  last_checkpoint_ = number;
  first_id_after_checkpoint_ = operations_.next_allocation_id();
}

std::map<uint32_t, ledger::Amount> HeapEvents::live_at(std::span<const uint64_t> addresses) {
  std::map<uint32_t, ledger::Amount> live;
  for (const uint64_t address : addresses) {
    if (const HeapBlock block = blocks_.take(address, UINT64_MAX); block.id != 0) {
      live[block.stack] += ledger::weigh(block.id, block.size, sample_bytes_);
      blocks_.add(block, 0);
    }
  }
  return live;
}

OperationIds HeapEvents::ids_for(const HeapCall& call, bool with_backing) {
  Thread& thread = *call.thread;
  if ((call.head.flags & protocol::has_children) == 0 || thread.calls.empty())
    return operations_.begin(thread, call.stack.node, with_backing);
  const OperationIds ids = thread.calls.back().ids;
  thread.calls.pop_back();
  return ids;
}

Event& HeapEvents::add_event(Kind kind, const HeapCall& call, const OperationIds& ids, bool is_operator) {
  Event& event = events_.add(kind, ids.with_backing);
  describe(event, ids, *call.thread, call.head.call, call.stack.stack_id);
  if (is_operator) {
    event.allocator_id = ledger::new_allocator;
    event.layer = ledger::Layer::logical_allocator;
    event.producer = ledger::Producer::process;
  }
  return event;
}

// Whether a call that has gone well is a ledger::CompactCall: it has no child, and no pool's request is its parent.
[[gnu::always_inline]] inline bool HeapEvents::is_compact(const HeapCall& call) {
  constexpr uint8_t rare = protocol::has_children | protocol::unsampled | protocol::call_failed;
  return (call.head.flags & rare) == 0 && call.thread->requests.empty();
}

[[gnu::always_inline]] inline void HeapEvents::add_compact(Kind kind, const HeapCall& call, const HeapBlock& block,
                                                           Via via, uint8_t alignment_log2) {
  ledger::CallShape shape{call.thread->id, kind, call.head.call, via, alignment_log2};
  events_.add({block.address, block.size, block.id, call.stack.stack_id, block.scope, shape},
              operations_.begin_under(0, via == Via::operator_and_malloc).id);
}

[[gnu::always_inline]] inline HeapBlock HeapEvents::new_block(const HeapCall& call, bool with_backing) {
  const Maker maker = with_backing ? Maker::new_on_malloc : maker_by_call[static_cast<size_t>(call.head.call)];
  const uint64_t id = operations_.take_allocation_ids(with_backing ? 2 : 1) + (with_backing ? 1 : 0);
  return {call.fixed.address, id, call.thread->scope, call.fixed.size, maker, call.stack.stack_id};
}

[[gnu::always_inline]] inline void HeapEvents::keep(const HeapBlock& block, const HeapCall& call) {
  blocks_.add(block, call.stamp);
  count_allocation(block, call, true);
  // An allocator may have one function for new and new[], as tcmalloc does.
  if ((call.head.call == Call::operator_new_array || block.maker == Maker::new_alone) &&
      (block.size == 8 || block.size == 16)) [[unlikely]] {
    cookie_stacks_.insert(block.stack);
  }
}

[[gnu::always_inline]] inline void HeapEvents::allocate(const HeapCall& call) {
  if (!is_compact(call) || call.fixed.address == 0 || call.head.alignment_log2 >= 32) [[unlikely]] {
    return allocate_with_event(call);
  }
  HeapBlock block = new_block(call, (call.head.flags & protocol::wraps) != 0);
  add_compact(Kind::alloc, call, block, via_by_maker[block.maker], call.head.alignment_log2);
  keep(block, call);
}

[[gnu::noinline]] void HeapEvents::allocate_with_event(const HeapCall& call) {
  const OperationIds ids = ids_for(call, (call.head.flags & protocol::wraps) != 0);
  Event& event = add_event(Kind::alloc, call, ids, ids.with_backing || is_operator(call.head.call));
  event.address = event.old_address = call.fixed.address;
  event.len = call.fixed.size;
  event.alignment = alignment_of(call.head);
  if (call.fixed.address == 0 || (call.head.flags & protocol::unsampled) != 0) {
    event.succeeded = call.fixed.address != 0;
    event.tracked = !event.succeeded;
    return;
  }
  const HeapBlock block = new_block(call, ids.with_backing);
  event.allocation_id = block.id;
  keep(block, call);
}

// The events are chosen by how the block was allocated, not by how it is freed. So `new` with `free`, or `malloc` with
// `delete`, ends every allocation id that was begun.
[[gnu::always_inline]] inline void HeapEvents::free(const HeapCall& call, uint64_t address, uint64_t release_stamp) {
  if ((call.head.flags & protocol::unsampled) != 0) [[unlikely]] {
    return add_unknown_free(call, address);
  }
  HeapBlock block = blocks_.take(address, release_stamp);
  if (block.id == 0) [[unlikely]] {
    return add_unknown_free(call, address);
  }
  if (const uint64_t peak = accounts_.meter().peak_bytes();
      peak >= next_notable_peak_ && accounts_.meter().live_bytes() - block.size < peak - peak / 128) [[unlikely]] {
    next_notable_peak_ = peak + peak / 32;
    at_peak_();
  }
  if (is_compact(call)) [[likely]] {
    add_compact(Kind::free, call, block, via_by_maker[block.maker], 0);
  } else {
    // Field by field, so that the block stays in registers on the other branch.
    add_free_event(call, {block.address, block.id, block.scope, block.size, block.maker, block.stack});
  }
  count_free(block, true);
}

[[gnu::noinline]] void HeapEvents::add_unknown_free(const HeapCall& call, uint64_t address) {
  ++unknown_frees_;
  if (sample_bytes_ != 0 && (call.head.flags & protocol::has_children) == 0) return;
  const OperationIds ids = ids_for(call, (call.head.flags & protocol::wraps) != 0);
  Event& event = add_event(Kind::free, call, ids, ids.with_backing || is_operator(call.head.call));
  event.address = event.old_address = address;
  event.tracked = false;
}

[[gnu::noinline]] void HeapEvents::add_free_event(const HeapCall& call, const HeapBlock& block) {
  const bool backed = block.maker == Maker::new_on_malloc;
  OperationIds ids = ids_for(call, backed);
  // A mismatched free that made page operations. Their events already name its operation id, which was taken before the
  // block was looked up.
  if (ids.with_backing != backed) {
    const OperationIds inner =
        ids.with_backing ? OperationIds{ids.id + 1, ids.id} : operations_.begin_under(ids.id, false);
    Event& backing = add_event(Kind::free, call, inner, false);
    place_block(backing, block);
    backing.call = Call::free;
    backing.tracked = !ids.with_backing;
    backing.allocation_id = backing.tracked ? block.id - 1 : 0;
    ids.with_backing = false;
  }
  place_block(add_event(Kind::free, call, ids, HeapBlock::is_operator(block.maker)), block);
}

[[gnu::noinline]] void HeapEvents::reallocate(const HeapCall& call) {
  const auto [address, size, old_address, release_stamp] = call.fixed;
  const bool failed = (call.head.flags & protocol::call_failed) != 0;
  if (address == 0 && !failed) return free(call, old_address, release_stamp);

  HeapBlock old = blocks_.take(old_address, release_stamp);
  const bool known = old.id != 0;
  if (!known) {
    ++unknown_frees_;
    // The old block is from before the fork or the attach; the new one is this image's.
    if (!failed) return allocate_with_event(call);
    old = {old_address, 0, call.thread->scope, 0, Maker::malloc, 0};
  }
  HeapBlock block = failed ? old : HeapBlock{address, old.id, old.scope, size, old.maker, call.stack.stack_id};
  if (is_compact(call)) {
    add_compact(Kind::remap, call, block, HeapBlock::is_operator(block.maker) ? Via::operator_alone : Via::malloc, 0);
    events_.add_old_block(old.address, old.size);
  } else {
    const OperationIds ids = ids_for(call, false);
    Event& event = add_event(Kind::remap, call, ids, ids.with_backing || HeapBlock::is_operator(block.maker));
    place_block(event, old);
    event.address = block.address;
    event.len = size;
    event.succeeded = !failed;
    event.tracked = known;
  }
  if (!failed) {
    count_free(old, false);
    count_allocation(block, call, size != 0);
    if (block.id < first_id_after_checkpoint_) resized_after_[block.id] = last_checkpoint_;
  }
  if (known) blocks_.add(block, call.stamp);
}

void HeapEvents::flush_queue() {
  if (queued_ == 0) return;
  events_.expect_operation(operations_.next_id());
  for (const HeapCall& call : std::span(queue_.data(), std::exchange(queued_, 0))) {
    if (call.head.type == protocol::Type::allocate) {
      allocate(call);
    } else if (call.head.type == protocol::Type::free) {
      free(call, call.fixed.address, call.stamp);
    } else {
      reallocate(call);
    }
  }
}

void HeapEvents::abandon_calls(Thread& thread) {
  for (; !thread.calls.empty(); thread.calls.pop_back()) {
    const auto [ids, open, node] = thread.calls.back();
    const HeapCall call{
        {protocol::Type::allocate, open.call, 0, 0, 0, 0}, 0, &thread, {node, stacks_.stack_id(node)}, {}};
    Event& event = add_event(is_freeing(open.call) ? Kind::free : Kind::alloc, call, ids,
                             ids.with_backing || is_operator(open.call));
    event.len = open.size;
    event.succeeded = false;
    event.tracked = false;
  }
}

// The free is put down to the block's own stack, as the ledger needs one.
void HeapEvents::expire_displaced(uint64_t threads, bool ended) {
  const uint64_t under_way = threads > 1 ? threads : 0;
  while (blocks_.displaced() > (ended ? 0 : under_way)) {
    if (blocks_.displaced() > under_way) ++unseen_frees_;
    const HeapBlock block = blocks_.take_oldest_displaced();
    Thread nobody;
    const HeapCall call{{protocol::Type::free, Call::unknown, 0, 0, 0, 0}, 0, &nobody, {0, block.stack}, {}};
    const OperationIds ids = operations_.begin_under(0, block.maker == Maker::new_on_malloc);
    place_block(add_event(Kind::free, call, ids, HeapBlock::is_operator(block.maker)), block);
    count_free(block, true);
  }
}

}  // namespace tinyprof::runner
