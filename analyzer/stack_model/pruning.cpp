#include "analyzer/stack_model/pruning.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>

namespace tinyprof::analyzer {
namespace {

constexpr size_t max_inner_frames = 6;
// A caller that is kept for its site's sake makes rows that would have merged differ, so few are.
constexpr size_t nodes_for_each_caller = 32;

// How a stack leads to its site matters far more than what the site then called, and most for the largest sites.
constexpr double weight_of_callers = 1000;
constexpr double weight_of_sure_sites = 16;

double size_of(Cost cost, const StackTable::Row& row) {
  return static_cast<double>(magnitude(number_of(cost, row.costs[cost])));
}

// Each row's largest share of any total.
std::vector<double> shares_of(const StackTable& table, std::span<const Cost> costs) {
  std::vector<double> totals(costs.size(), 1);
  double peak = 1;
  for (const StackTable::Row& row : table.rows()) {
    for (size_t index = 0; index < costs.size(); ++index) totals[index] += size_of(costs[index], row);
    peak += static_cast<double>(row.most_live);
  }
  std::vector<double> shares;
  shares.reserve(table.rows().size());
  for (const StackTable::Row& row : table.rows()) {
    double& share = shares.emplace_back(static_cast<double>(row.most_live) / peak);
    for (size_t index = 0; index < costs.size(); ++index)
      share = std::max(share, size_of(costs[index], row) / totals[index]);
  }
  return shares;
}

// The place of each node in the order of weight, with that of its descendants.
std::vector<uint32_t> ranks_of(const LabelTree& tree, std::vector<double> weights) {
  for (size_t node = weights.size() - 1; node > 0; --node) weights[tree.nodes()[node].parent] += weights[node];
  std::vector<std::pair<double, uint32_t>> order;
  order.reserve(weights.size());
  for (uint32_t node = 0; node < weights.size(); ++node) order.emplace_back(-weights[node], node);
  std::ranges::sort(order);
  std::vector<uint32_t> ranks(order.size());
  for (uint32_t rank = 0; rank < order.size(); ++rank) ranks[order[rank].second] = rank;
  return ranks;
}

}  // namespace

Pruning::Pruning(const StackTable& table, std::span<const Cost> costs) : table_(table) {
  const std::vector<LabelTree::Node>& nodes = table.tree().nodes();
  std::vector<uint32_t> site_of_row;
  for (const StackTable::Row& row : table.rows()) {
    uint32_t inner = site_of_row.emplace_back(inverted_.child(0, nodes[row.site].label));
    for (uint32_t node = nodes[row.site].parent, depth = 1; node != 0 && depth < max_inner_frames; ++depth) {
      inner = inverted_.child(inner, nodes[node].label);
      node = nodes[node].parent;
    }
    inverted_leaves_.push_back(inner);
  }

  std::vector<double> shares = shares_of(table, costs);
  is_sure_site_.resize(inverted_.nodes().size());
  for (const Cost cost : costs) favour_largest_sites(cost, site_of_row, shares);
  std::vector<double> weights(nodes.size());
  std::vector<double> inverted_weights(inverted_.nodes().size());
  for (size_t row = 0; row < shares.size(); ++row) {
    const bool is_of_sure_site = is_sure_site_[site_of_row[row]];
    weights[table.rows()[row].leaf] += shares[row];
    weights[table.rows()[row].site] += shares[row] * weight_of_callers * (is_of_sure_site ? weight_of_sure_sites : 1);
    inverted_weights[inverted_leaves_[row]] += shares[row];
  }
  ranks_ = ranks_of(table.tree(), std::move(weights));
  inverted_ranks_ = ranks_of(inverted_, std::move(inverted_weights));
}

void Pruning::favour_largest_sites(Cost cost, std::span<const uint32_t> site_of_row, std::vector<double>& weights) {
  struct Sum {
    double size = 0;
    double largest = 0;
    uint32_t largest_row = 0;
  };
  absl::flat_hash_map<uint32_t, Sum> by_site;
  for (uint32_t row = 0; row < site_of_row.size(); ++row) {
    const double size = size_of(cost, table_.rows()[row]);
    if (size == 0) continue;
    Sum& sum = by_site[site_of_row[row]];
    sum.size += size;
    if (size > sum.largest) sum = {sum.size, size, row};
  }
  std::vector<std::pair<double, uint32_t>> order;
  order.reserve(by_site.size());
  for (const auto& [site, sum] : by_site) order.emplace_back(-sum.size, sum.largest_row);
  std::ranges::sort(order);
  for (size_t rank = 0; rank < std::min(sure_sites, order.size()); ++rank) {
    weights[order[rank].second] += 1 / static_cast<double>(rank + 1);
    is_sure_site_[site_of_row[order[rank].second]] = true;
  }
}

Pruning::Form Pruning::form_of(uint32_t row_number, size_t limit) const {
  const StackTable::Row& row = table_.rows()[row_number];
  const std::vector<LabelTree::Node>& nodes = table_.tree().nodes();
  const auto is_kept = [&](uint32_t node) { return node == 0 || ranks_[node] < limit; };
  const auto kept_from = [&](uint32_t node) {
    while (!is_kept(node)) node = nodes[node].parent;
    return node;
  };

  absl::InlinedVector<uint32_t, max_inner_frames> inner;  // The site is last.
  for (uint32_t node = inverted_leaves_[row_number]; node != 0; node = inverted_.nodes()[node].parent)
    inner.push_back(node);
  // All of a site's stacks keep it or none does, or else it would show a part of its sum as if that were all.
  if (limit < nodes.size() && !is_sure_site_[inner.back()] && inverted_ranks_[inner.back()] / 4 >= limit)
    return {.outer = kept_from(nodes[row.site].parent), .group = row.group};
  if (is_kept(row.site)) {
    const uint32_t outer = kept_from(row.leaf);
    return {.outer = outer, .site = row.site, .group = row.group, .is_whole = outer == row.leaf};
  }

  uint32_t above = nodes[row.site].parent;
  while (!is_kept(above) && inner.size() > 1 && inverted_ranks_[inner.end()[-2]] < limit / nodes_for_each_caller) {
    inner.pop_back();
    above = nodes[above].parent;
  }
  if (!is_kept(above)) return {.outer = kept_from(above), .inner = inner.back(), .group = row.group};
  return {.outer = row.site, .site = row.site, .group = row.group, .is_whole = row.site == row.leaf};
}

}  // namespace tinyprof::analyzer
