// The fast path of CausalTrees, which nearly all events of a long recording take: a successful malloc, free, new or
// delete that is a root, in order, and has no child but the call that backs it. Every other event is left to add().
#include "analyzer/replay/causal_trees.h"

namespace tinyprof::analyzer {
namespace {

using ledger::Event;
using ledger::Kind;
using ledger::Layer;

constexpr ptrdiff_t prefetch_distance = 8;

bool is_ordinary_root(const Event& event, uint32_t stacks) {
  const bool by_heap = event.layer == Layer::backing_boundary ||
                       (event.layer == Layer::logical_allocator && event.producer == ledger::Producer::process);
  return event.parent_operation_id == 0 && by_heap && event.succeeded && event.tracked && event.len != 0 &&
         event.stack_id - 1 < stacks - 1;
}

bool is_ordinary_backing(const Event& child, const Event& root) {
  return child.parent_operation_id == root.operation_id && child.operation_id == root.operation_id + 1 &&
         child.seq + 1 == root.seq && child.layer == Layer::backing_boundary && child.kind == root.kind &&
         child.stack_id == root.stack_id;
}

}  // namespace

template <bool large_table>
[[gnu::flatten]] void CausalTrees::add_fast_with(std::span<const Event>& events, uint64_t seq, bool in_window) {
  const uint32_t stacks = ledger_.stacks.in_order();
  const bool may_skip_backing = ledger_.process.has_value();
  BlockTable<Block>& table = blocks_.table();
  const Event* const end = events.data() + events.size();
  for (const Event* first = events.data(); first != end && first->seq == seq;) {
    const Event* root = first;
    if (first->parent_operation_id != 0) {
      if (++root == end || !may_skip_backing || !is_ordinary_backing(*first, *root)) return;
    }
    if (!is_ordinary_root(*root, stacks) || !ids_.is_next(root->operation_id)) return;
    if (end - root > 2 * prefetch_distance) {
      table.prefetch_young(root[prefetch_distance].allocation_id);
      if (large_table) table.prefetch_value(root[prefetch_distance].allocation_id);
      if (large_table) table.prefetch_page(root[2 * prefetch_distance].allocation_id);
    }
    if (root->kind == Kind::alloc ? !blocks_.try_fast_allocate(*root, in_window)
                                  : root->kind != Kind::free || !blocks_.try_fast_release(*root, in_window)) {
      return;
    }
    ids_.record_next(root->operation_id, first == root ? 1 : 2);
    seq = root->seq + 1;
    first = root + 1;
    events = {first, end};
  }
}

void CausalTrees::add_fast(std::span<const Event>& events, uint64_t seq, bool in_window) {
  if (!open_.empty() || undecided_) return;
  blocks_.table().is_large() ? add_fast_with<true>(events, seq, in_window)
                             : add_fast_with<false>(events, seq, in_window);
}

}  // namespace tinyprof::analyzer
