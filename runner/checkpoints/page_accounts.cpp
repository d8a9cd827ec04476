#include "runner/checkpoints/page_accounts.h"

#include <algorithm>

namespace tinyprof::runner {

using ledger::Event;
using ledger::Kind;

void PageAccounts::add(const Event& operation, uint64_t site) {
  if (!operation.succeeded) return;
  const ledger::Detail* detail = operation.detail;
  const Operation taken{{.seq = operation.seq,
                         .time_ns = operation.time_ns,
                         .parent = operation.parent_operation_id,
                         .address = operation.address,
                         .len = operation.len,
                         .old_address = operation.old_address,
                         .old_len = operation.old_len,
                         .own_stack = operation.stack_id,
                         .stack = operation.stack_id,
                         .protection = detail != nullptr ? detail->protection : 0,
                         .flags = detail != nullptr ? detail->page_flags : 0,
                         .kind = operation.kind,
                         .call = operation.call},
                        site};
  taken.parent == 0 ? apply(taken) : wait(taken);
}

void PageAccounts::wait(const Operation& operation) {
  waiting_[operation.parent].push_back(operation);
  highest_parent_ = std::max(highest_parent_, operation.parent);
}

// Pages are charged to the outermost heap call around them.
void PageAccounts::adopt(const Event& parent) {
  if (parent.wraps) adopt(ledger::wrapped_call(parent));
  const auto children = waiting_.extract(parent.operation_id);
  if (!children) return;
  const bool is_heap_call = parent.layer != ledger::Layer::physical_page && !is_annotated(parent);
  for (Operation child : children.mapped()) {
    child.parent = is_heap_call ? parent.parent_operation_id : 0;
    if (is_heap_call) {
      child.by_allocator = true;
      child.stack = parent.stack_id;
    }
    child.parent == 0 ? apply(child) : wait(child);
  }
}

void PageAccounts::apply(const Operation& operation) {
  const Event event = operation.event();
  const ledger::PageChange change = operation.change(event);
  RangeMap<Operation>& ranges = operation.by_allocator ? allocators_ : own_;
  erase_replaced(ranges, change);
  if (event.kind == Kind::map || event.kind == Kind::remap) ranges.assign(event.address, event.len, operation);
  if (!operation.by_allocator) {
    if (makes_mapping(event)) ++sums_[operation.stack].mappings;
    return;
  }
  if (const uint64_t taken = growth_.bytes_taken(change)) sums_[operation.stack].growth += taken;
  erase_replaced(protections_, change);
  if (event.kind == Kind::protect) protect(operation);
}

// An arena is opened a page at a time. Steps from one place are kept as one.
void PageAccounts::protect(const Operation& operation) {
  uint64_t start = operation.address;
  const auto before = protections_.first_ending_after(start - 1);
  if (before != protections_.ranges().end() && before->first < start && before->second.value.site == operation.site &&
      before->second.value.protection == operation.protection) {
    start = before->first;
  }
  protections_.assign(start, operation.address - start + operation.len, operation);
}

ledger::PageState PageAccounts::state() const {
  ledger::PageState state;
  const auto list = [](const RangeMap<Operation>& ranges, std::vector<ledger::PageOperation>& out) {
    for (const auto& [start, range] : ranges.ranges()) {
      ledger::PageOperation& cut = out.emplace_back(range.value);
      cut.address = cut.old_address = start;
      cut.len = range.end - start;
      cut.old_len = 0;
    }
  };
  list(own_, state.mappings);
  list(allocators_, state.mappings);
  list(protections_, state.protections);
  for (const auto& [parent, children] : waiting_) {
    state.waiting.insert(state.waiting.end(), children.begin(), children.end());
  }
  std::ranges::sort(state.waiting, {}, &ledger::PageOperation::seq);
  for (const auto& [stack, sums] : sums_) state.stacks.push_back({stack, sums.growth, sums.mappings});
  return state;
}

void PageAccounts::add_to(ledger::ForgottenImages& totals) const {
  for (const auto& [stack, sums] : sums_) {
    totals.growth += sums.growth;
    totals.mappings += sums.mappings;
  }
  for (const auto& [start, range] : own_.ranges()) {
    if (makes_mapping(range.value.event())) totals.mapped += range.end - start;
  }
}

}  // namespace tinyprof::runner
