// The path that nearly all events of a long recording take: that of compact calls which are in order, and have a stack,
// a size and an ordinary block. Every other event is left to CausalTrees::add().
#include "analyzer/replay/causal_trees.h"

namespace tinyprof::analyzer {

using ledger::CompactCall;
using ledger::Kind;

void CallChanges::announce(Consumer& consumer, const CallChange* change) const {
  const CompactCall& call = *change->call;
  const uint64_t first_seq = change->seq - call.shape.wrapped_events();
  ledger::Event event =
      ledger::CallRun{first_seq, first_seq + operation_id_less_seq, time_ns, {&call, call.entries()}}.take_event();
  event.wraps = false;
  const Kind kind = call.shape.kind;
  consumer.heap_changed({.event = event,
                         .key = call.allocation_id,
                         .old_key = call.allocation_id,
                         .before = kind == Kind::alloc ? nullptr : &change->block,
                         .after = kind == Kind::free ? nullptr : &change[call.entries() - 1].block,
                         .in_window = in_window,
                         .temporary = change->temporary});
}

template <bool large_table>
[[gnu::flatten]] uint64_t LiveBlocks::take_calls_with(ledger::CallRun& run, bool in_window) {
  constexpr ptrdiff_t prefetch_distance = 8;
  const uint32_t stacks = ledger_.stacks.in_order();
  const CompactCall* call = run.calls.data();
  const CompactCall* const end = call + std::min(run.calls.size(), changes_.size() - 1);
  CallChange* change = changes_.data();
  uint64_t next_seq = run.seq;
  uint64_t last_first_seq = 0;
  for (; call < end && call->len != 0 && call->stack_id - 1 < stacks - 1; ++call, ++change) {
    arch::prefetch(call + 2 * prefetch_distance);
    if (end - call > 2 * prefetch_distance) {
      table_.prefetch_young(call[prefetch_distance].allocation_id);
      if (large_table) table_.prefetch_value(call[prefetch_distance].allocation_id);
      if (large_table) table_.prefetch_page(call[2 * prefetch_distance].allocation_id);
    }
    const uint64_t key = call->allocation_id;
    const uint64_t seq = next_seq + call->shape.wrapped_events();
    change->call = call;
    change->seq = seq;
    change->frees = call->shape.kind != Kind::alloc;
    change->temporary = false;
    if (call->shape.kind == Kind::alloc) {
      if (key <= highest_key_) break;
      highest_key_ = key;
      const uint32_t thread = thread_index(call->shape.thread);
      newest_key(thread) = key;
      // Each is made in place: a copy would wait for the stores of the small fields.
      const auto make = [=, len = call->len, stack = call->stack_id, via = call->shape.via](Block* place) {
        new (place) Block{len,  stack, stack, thread, layer_of(via), producer_of(via),
                          true, true,  false, false,  in_window,     in_window};
      };
      make(&table_.insert(key));
      make(&change->block);
    } else {
      Block* const block = table_.find(key);
      if (block == nullptr || !block->heap || !block->root || block->annotated || block->owned) break;
      change->block = *block;
      if (call->shape.kind == Kind::free) [[likely]] {
        change->temporary = newest_key(block->thread) == key;
        table_.erase(key);
      } else {
        if (seq != next_seq) break;
        block->len = call->len;
        block->stack = call->stack_id;
        block->thread = thread_index(call->shape.thread);
        block->in_window = in_window;
        newest_key(block->thread) = key;
        *++change = {call++, seq, *block, false, false};
      }
    }
    last_first_seq = std::exchange(next_seq, seq + 1);
  }
  if (change == changes_.data()) return 0;
  const CallChanges calls{{changes_.data(), change}, run.time_ns, run.operation_id - run.seq, in_window};
  run.skip(call - run.calls.data(), next_seq - run.seq);
  for (Consumer* consumer : heap_consumers_) consumer->calls_changed(calls);
  return last_first_seq + calls.operation_id_less_seq;
}

uint64_t LiveBlocks::take_calls(ledger::CallRun& run, bool in_window) {
  if (!root_consumers_.empty()) return 0;
  return table_.is_large() ? take_calls_with<true>(run, in_window) : take_calls_with<false>(run, in_window);
}

void CausalTrees::add_fast(ledger::CallRun& run, bool in_window) {
  if (!open_.empty() || undecided_ || !ids_.is_next(run.operation_id)) return;
  while (const uint64_t last_id = blocks_.take_calls(run, in_window))
    ids_.record_next(last_id, run.operation_id - last_id);
}

}  // namespace tinyprof::analyzer
