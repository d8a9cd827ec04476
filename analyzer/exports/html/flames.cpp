#include "analyzer/exports/html/flames.h"

#include <fmt/format.h>

#include <algorithm>

namespace tinyprof::analyzer::html {
namespace {

constexpr const char* merged_name = "(smaller frames)";  // web/src/flame.ts greys it.

std::vector<uint32_t> names_at(const ReplayResult& ledger, uint64_t address, Strings& names) {
  if (address == 0) return {names.index(no_stack_name)};
  std::vector<uint32_t> labels;
  for (const ledger::SourceFrame& frame : ledger.names.frames(address)) {
    labels.push_back(names.index(shown_function(frame.function)));
  }
  return labels;
}

}  // namespace

Flames::Flames(const ReplayResult& ledger, const Profile& profile) : profile_(profile) {
  tree_.use_stacks(ledger.stacks, [&](uint64_t address) { return names_at(ledger, address, names_); });
  for (const StackCosts& row : profile.stacks) leaves_.push_back(tree_.add(row.stack));
}

Flame Flames::flame(Cost cost, size_t limit, Strings& strings) const {
  Flame flame;
  flame.key = info(cost).name;
  flame.meaning = info(cost).meaning;
  flame.in_bytes = info(cost).in_bytes();
  if (is_signed(cost)) {
    flame.meaning += fmt::format(". The graph has only the stacks that grew; with those that shrank it is {}",
                                 format_cost(cost, profile_.totals[cost]));
  } else if (profile_.totals[cost] == 0) {
    return flame;
  }

  const std::vector<LabelTree::Node>& nodes = tree_.nodes();
  std::vector<uint64_t> values(nodes.size());
  for (size_t row = 0; row < leaves_.size(); ++row) values[leaves_[row]] += profile_.stacks[row].costs[cost];
  for (uint64_t& value : values) {
    if (number_of(cost, value) < 0) value = 0;
    flame.total += value;
  }
  std::vector<uint32_t> order;
  for (auto node = static_cast<uint32_t>(nodes.size() - 1); node > 0; --node) {
    values[nodes[node].parent] += values[node];
    if (values[node] > 0) order.push_back(node);
  }

  // A caller has at least its callee's value and a lower index, so it always comes first.
  const auto cut = order.begin() + static_cast<ptrdiff_t>(std::min(limit, order.size()));
  const auto larger = [&](uint32_t a, uint32_t b) { return std::tie(values[b], a) < std::tie(values[a], b); };
  std::nth_element(order.begin(), cut, order.end(), larger);
  std::sort(order.begin(), cut, larger);

  constexpr uint32_t dropped = UINT32_MAX;
  std::vector<uint32_t> numbers(nodes.size(), dropped);
  uint32_t kept = numbers[0] = 0;
  for (const uint32_t node : std::span(order.begin(), cut)) {
    numbers[node] = ++kept;
    const uint32_t name = strings.index(names_.texts()[nodes[node].label]);
    flame.frames.insert(flame.frames.end(), {numbers[nodes[node].parent], name, values[node]});
  }

  std::vector<uint64_t> merged(kept + 1);
  for (const uint32_t node : std::span(cut, order.end())) {
    if (const uint32_t caller = numbers[nodes[node].parent]; caller != dropped) merged[caller] += values[node];
  }
  for (uint32_t caller = 0; caller <= kept; ++caller) {
    if (merged[caller] == 0) continue;
    flame.frames.insert(flame.frames.end(), {caller, strings.index(merged_name), merged[caller]});
    flame.merged += merged[caller];
  }
  return flame;
}

}  // namespace tinyprof::analyzer::html
