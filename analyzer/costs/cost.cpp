#include "analyzer/costs/cost.h"

#include <fmt/format.h>

#include "shared/support/error.h"
#include "shared/support/units.h"

namespace tinyprof::analyzer {

std::vector<std::string> cost_names() {
  std::vector<std::string> names;
  names.reserve(all_costs.size());
  for (const CostInfo& cost : all_costs) names.emplace_back(cost.name);
  return names;
}

Cost parse_cost(std::string_view name) {
  for (const CostInfo& cost : all_costs) {
    if (cost.name == name) return cost.cost;
  }
  throw Error("InvalidArgument", fmt::format("\"{}\" is no cost; there are {}", name, fmt::join(cost_names(), ", ")));
}

std::string format_cost(Cost cost, uint64_t value) {
  return info(cost).in_bytes ? format_bytes(value) : format_count(value);
}

uint64_t Costs::blocks(Cost cost) const {
  switch (cost) {
    case Cost::bytes: return (*this)[Cost::calls];
    case Cost::peak: return peak_blocks;
    case Cost::leaked: return leaked_blocks;
    case Cost::held: return held_blocks;
    case Cost::pinned: return pinning_blocks;
    default: return 0;
  }
}

Costs& Costs::operator+=(const Costs& other) {
  for (size_t i = 0; i < values.size(); ++i) checked_add(values[i], other.values[i]);
  checked_add(peak_blocks, other.peak_blocks);
  checked_add(leaked_blocks, other.leaked_blocks);
  checked_add(held_blocks, other.held_blocks);
  checked_add(pinning_blocks, other.pinning_blocks);
  return *this;
}

void throw_overflow() {
  throw Error("Overflow", "the sizes add up to more than 64 bits hold; roots and allocations count in 128");
}

}  // namespace tinyprof::analyzer
