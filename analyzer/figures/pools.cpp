#include "analyzer/figures/pools.h"

#include <algorithm>

namespace tinyprof::analyzer {

void PoolRefills::add(const RecordedImage& image, Cost cost, std::span<const Charge> charges) {
  const AllocatorCounter& counter = counter_for(image);
  Sums& sums = sums_[cost];
  for (const Charge& charge : charges) {
    checked_add(sums.total, charge.value);
    const AllocatorCosts* pool = counter.refilled_by(charge.stack);
    if (pool != nullptr && !pool->label.empty()) sums.by_pool[pool->label] += charge.value;
  }
}

std::optional<PoolRefills::Share> PoolRefills::most_of(Cost cost) const {
  const auto sums = sums_.find(cost);
  if (sums == sums_.end()) return std::nullopt;
  for (const auto& [pool, value] : sums->second.by_pool) {
    if (value > sums->second.total / 2) return Share{pool, value};
  }
  return std::nullopt;
}

std::vector<std::string> PoolRefills::large_pools(const Costs& heap) const {
  // The sum of the images' peaks is at least their peak at one moment.
  std::map<std::string, LiveBytes<>> sums;
  for (const auto& [image, counter] : counters_) {
    for (const AllocatorCosts& costs : counter.used()) {
      checked_add(sums[costs.label].now, costs.asked.now);
      checked_add(sums[costs.label].peak, costs.asked.peak);
    }
  }
  std::vector<std::string> names;
  for (const auto& [name, sum] : sums) {
    if (!name.empty() && (holds_much(sum.now, heap[Cost::leaked]) || holds_much(sum.peak, heap[Cost::peak])))
      names.push_back(name);
  }
  std::ranges::stable_sort(names, std::greater<>(), [&](const std::string& name) { return sums[name].peak; });
  return names;
}

bool holds_much(uint64_t pool_bytes, uint64_t heap_bytes) {
  constexpr uint64_t least_notable = 128 << 10;  // Well above the slices that GLib takes as it starts.
  return pool_bytes >= least_notable && pool_bytes >= heap_bytes / 5;
}

Cost pool_cost_for(Cost cost) {
  if (is_cost_of_pools(cost)) return cost;
  return needs_scan(cost) || cost == Cost::mapped ? Cost::leaked : Cost::peak;
}

}  // namespace tinyprof::analyzer
