#include "analyzer/costs/allocators.h"

#include <algorithm>

#include "analyzer/costs/cost.h"
#include "analyzer/costs/pages.h"
#include "analyzer/costs/sampling.h"

namespace tinyprof::analyzer {

void AllocatorCosts::Flow::add(uint64_t amount) {
  checked_add(bytes, amount);
  live += amount;
  peak = std::max(peak, live);
}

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
    costs.asked.live -= std::min(costs.asked.live, change.before->len);
  }
  if (change.after != nullptr && change.after->in_window && change.key != 0) {
    ++costs.calls;
    costs.asked.add(change.after->len);
  }
}

void AllocatorCounter::owned_block_changed(const BlockChange& change) {
  AllocatorCosts* costs = nullptr;
  if (const auto known = heap_blocks_.extract(change.old_key)) costs = known.mapped();
  if (change.owner != nullptr) costs = &costs_of(*change.owner);
  if (costs == nullptr) return;
  if (change.before != nullptr && change.before->in_window) {
    costs->taken.live -= weighted_bytes(change.before->len, ledger_->sample_bytes());
  }
  if (change.after == nullptr || change.key == 0) return;
  heap_blocks_[change.key] = costs;
  if (change.after->in_window) costs->taken.add(weighted_bytes(change.after->len, ledger_->sample_bytes()));
}

void AllocatorCounter::pages_changed(const PageChange& change) {
  if (change.by_allocator) return;
  erase_replaced(mappings_, change, [](AllocatorCosts* costs, uint64_t bytes) { costs->taken.live -= bytes; });
  if (change.owner == nullptr || !makes_mapping(change.event) || !change.in_window) return;
  AllocatorCosts& costs = costs_of(*change.owner);
  mappings_.assign(change.event.address, change.event.len, &costs);
  costs.taken.add(change.event.len);
}

std::vector<AllocatorCosts> AllocatorCounter::used() const {
  std::vector<AllocatorCosts> used;
  for (const auto& [key, costs] : groups_) {
    if (costs.calls != 0 || costs.taken.bytes != 0) used.push_back(costs);
  }
  std::ranges::stable_sort(used, std::greater<>(),
                           [](const AllocatorCosts& costs) { return std::max(costs.taken.peak, costs.asked.peak); });
  return used;
}

}  // namespace tinyprof::analyzer
