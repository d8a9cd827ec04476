// The fast path of CausalTrees, which nearly all events of a long recording take: a compact call that is in order, and
// has a stack, a size and an ordinary block. Every other event is left to add().
#include "analyzer/replay/causal_trees.h"

namespace tinyprof::analyzer {

template <bool large_table>
[[gnu::flatten]] void CausalTrees::add_fast_with(ledger::CallRun& run, bool in_window) {
  using ledger::Kind;
  constexpr ptrdiff_t prefetch_distance = 8;
  const uint32_t stacks = ledger_.stacks.in_order();
  BlockTable<Block>& table = blocks_.table();
  const ledger::CompactCall* const end = run.calls.data() + run.calls.size();
  const ledger::CompactCall* call = run.calls.data();
  ledger::Event event{.time_ns = run.time_ns};
  uint64_t events = 0;
  uint64_t last_id = 0;
  for (; call != end && call->len != 0 && call->stack_id - 1 < stacks - 1; ++call) {
    if (end - call > 2 * prefetch_distance) {
      table.prefetch_young(call[prefetch_distance].allocation_id);
      if (large_table) table.prefetch_value(call[prefetch_distance].allocation_id);
      if (large_table) table.prefetch_page(call[2 * prefetch_distance].allocation_id);
    }
    const uint64_t wrapped = call->shape.wrapped_events();
    const uint64_t id = run.operation_id + events;
    describe_call(*call, event);
    event.seq = run.seq + events + wrapped;
    event.operation_id = id;
    event.old_address = call->address;
    if (call->shape.kind == Kind::free) {
      event.old_len = call->len;
      if (!blocks_.try_fast_release(event, in_window)) break;
    } else if (call->shape.kind == Kind::alloc) {
      event.old_len = 0;
      if (!blocks_.try_fast_allocate(event, in_window)) break;
    } else {
      event.old_address = call[1].address;
      event.old_len = call[1].len;
      if (wrapped != 0 || !blocks_.resize({event, call->stack_id, in_window})) break;
      ++call;
    }
    last_id = id;
    events += 1 + wrapped;
  }
  if (events != 0) ids_.record_next(last_id, run.operation_id + events - last_id);
  run.skip(call - run.calls.data(), events);
}

void CausalTrees::add_fast(ledger::CallRun& run, bool in_window) {
  if (!open_.empty() || undecided_ || !ids_.is_next(run.operation_id)) return;
  blocks_.table().is_large() ? add_fast_with<true>(run, in_window) : add_fast_with<false>(run, in_window);
}

}  // namespace tinyprof::analyzer
