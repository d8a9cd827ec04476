#include "analyzer/costs/allocators.h"

#include <algorithm>

#include "analyzer/costs/sampling.h"
#include "shared/metrics/pages.h"

namespace tinyprof::analyzer {

AllocatorCosts& AllocatorCounter::group(const std::string& label, ledger::Producer producer) {
  AllocatorCosts& costs = groups_[{label, producer}];
  costs.label = label;
  costs.producer = producer;
  return costs;
}

AllocatorCosts& AllocatorCounter::costs_of(const ledger::Event& call) {
  const auto declared = by_id_.find(call.allocator_id);
  return declared != by_id_.end() ? *declared->second : group("", call.producer);
}

void AllocatorCounter::other(const ledger::Event& event, bool /*in_window*/) {
  if (event.kind != ledger::Kind::allocator) return;
  by_id_[event.allocator_id] = &group(event.detail != nullptr ? event.detail->label : "", event.producer);
}

void AllocatorCounter::annotated_block_changed(const BlockChange& change) {
  AllocatorCosts& costs = costs_of(change.event);
  if (change.before != nullptr && change.before->in_window) {
    costs.asked.now -= std::min(costs.asked.now, change.before->len);
  }
  if (change.after != nullptr && change.after->in_window && change.key != 0) {
    ++costs.calls;
    costs.asked.add(change.after->len);
  }
}

void AllocatorCounter::owned_block_changed(const BlockChange& change) {
  const auto bytes = [this](const Block* block) -> uint64_t {
    if (block == nullptr || !block->in_window) return 0;
    return block->heap ? weighted_bytes(block->len, ledger_->sample_bytes()) : block->len;
  };
  if (change.old_key == 0) return;
  const uint64_t call = change.event.parent_operation_id;
  const auto known = owners_.extract(change.old_key);
  const Owner owner = known ? known.mapped() : Owner{.open_call = call};
  AllocatorCosts::Flow& taken = owner.costs != nullptr ? owner.costs->taken : open_calls_[owner.open_call].taken;

  // An allocator that grows holds its new block and its old one for a moment.
  if (const auto open = open_calls_.find(call); owner.costs != nullptr && open != open_calls_.end()) {
    taken.peak = std::max(taken.peak, taken.now + open->second.taken.now);
  }
  taken.now -= bytes(change.before);
  if (change.after == nullptr) return;
  taken.add(bytes(change.after));
  owners_[change.key] = owner;
  if (owner.costs != nullptr) {
    if (call != 0) refills_[change.after->stack] = owner.costs;
    return;
  }
  OpenCall& open = open_calls_[owner.open_call];
  open.keys.push_back(change.key);
  if (change.after->heap) open.stacks.push_back(change.after->stack);
}

void AllocatorCounter::annotated_call_ended(const ledger::Event& event) {
  const auto call = open_calls_.extract(event.operation_id);
  if (!call) return;
  AllocatorCosts& costs = costs_of(event);
  const AllocatorCosts::Flow& taken = call.mapped().taken;
  checked_add(costs.taken.bytes, taken.bytes);
  costs.taken.peak = std::max(costs.taken.peak, costs.taken.now + taken.peak);
  costs.taken.now += taken.now;
  for (const StackIndex stack : call.mapped().stacks) refills_[stack] = &costs;
  for (const uint64_t key : call.mapped().keys) {
    const auto owner = owners_.find(key);
    if (owner != owners_.end() && owner->second.open_call == event.operation_id) owner->second = {.costs = &costs};
  }
}

void AllocatorCounter::pages_changed(const PageChange& change) {
  if (change.by_allocator) return;
  erase_replaced(mappings_, change, [](AllocatorCosts* costs, uint64_t bytes) { costs->taken.now -= bytes; });
  if (change.owner == nullptr || !makes_mapping(change.event) || !change.in_window) return;
  AllocatorCosts& costs = costs_of(*change.owner);
  mappings_.assign(change.event.address, change.event.len, &costs);
  costs.taken.add(change.event.len);
  refills_[change.stack] = &costs;
}

const AllocatorCosts* AllocatorCounter::refilled_by(StackIndex stack) const {
  const auto found = refills_.find(stack);
  return found != refills_.end() ? found->second : nullptr;
}

std::vector<AllocatorCosts> AllocatorCounter::used() const {
  std::vector<AllocatorCosts> used;
  if (lacks_past_) return used;
  for (const auto& [key, costs] : groups_) {
    if (costs.calls != 0 || costs.taken.bytes != 0) used.push_back(costs);
  }
  std::ranges::stable_sort(used, std::greater<>(),
                           [](const AllocatorCosts& costs) { return std::max(costs.taken.peak, costs.asked.peak); });
  return used;
}

}  // namespace tinyprof::analyzer
