#include "analyzer/exports/html/sites.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace tinyprof::analyzer::html {
namespace {

constexpr size_t max_callers = 12;

auto weight(const Costs& costs) { return std::tuple(costs[Cost::bytes], costs[Cost::mapped], costs[Cost::mappings]); }

}  // namespace

Sites::Sites(const ReplayResult& ledger, const Wrappers& wrappers, const Profile& profile, const CausalShapes& causal)
    : ledger_(ledger), finder_(ledger, profile, wrappers) {
  Numbering<Label> numbers;
  for (const StackCosts& row : profile.stacks) {
    const Label place = label_at(finder_.site(row.stack));
    LabelledSite& site = sites_[numbers.of(place, [&](uint32_t) { sites_.push_back({place, {}, &row}); }) - 1];
    site.costs += row.costs;
    if (weight(row.costs) > weight(site.heaviest->costs)) site.heaviest = &row;
  }
  merge_trees(causal);
}

void Sites::merge_trees(const CausalShapes& causal) {
  Numbering<std::pair<Label, std::string_view>> numbers;
  for (const auto& [key, shape] : causal.shapes()) {
    const Label place = label_at(finder_.site(key.first));
    const uint32_t number =
        numbers.of(std::pair(place, key.second), [&](uint32_t) { trees_.emplace_back(place, CausalShape{}); });
    trees_[number - 1].second.merge(*shape);
  }
  // Giving pages back is worth seeing, but after what took them.
  const auto size = [](const CausalShape& shape) {
    return std::tuple(!shape.frees, shape.page_bytes, shape.root.bytes);
  };
  std::ranges::stable_sort(trees_, [&](const auto& a, const auto& b) { return size(a.second) > size(b.second); });
}

Sites::Label Sites::label_at(FramePosition position) {
  const auto [entry, added] = places_.try_emplace(std::pair(position.address, position.inlined));
  if (!added) return entry->second;
  const Place place = place_at(ledger_, position);
  return entry->second = {names_.index(shown_function(place.function)), names_.index(shown(location_text(place)))};
}

Sites::Label Sites::copied(Label place, Strings& strings) const {
  return {strings.index(names_.texts()[place[0]]), strings.index(names_.texts()[place[1]])};
}

std::vector<SiteRow> Sites::rows(std::span<const Cost> costs, size_t limit, Strings& strings) {
  std::set<size_t> chosen;
  std::vector<size_t> order(sites_.size());
  std::iota(order.begin(), order.end(), 0);
  for (const Cost cost : costs) {
    std::ranges::stable_sort(order, std::greater(),
                             [&](size_t site) { return magnitude(number_of(cost, sites_[site].costs[cost])); });
    for (const size_t site : std::span(order).first(std::min(limit, order.size()))) {
      if (sites_[site].costs[cost] != 0 || order.size() <= limit) chosen.insert(site);
    }
  }

  std::vector<SiteRow> rows;
  for (const size_t index : chosen) {
    const LabelledSite& site = sites_[index];
    SiteRow& row = rows.emplace_back();
    const Label place = copied(site.place, strings);
    row.function = place[0];
    row.location = place[1];
    for (const Cost cost : costs)
      row.values.push_back(static_cast<int64_t>(std::min<__int128>(number_of(cost, site.costs[cost]), INT64_MAX)));
    FramePosition at = finder_.site(site.heaviest->stack);
    while (row.callers.size() < max_callers && (at = finder_.caller(at))) {
      row.callers.push_back(copied(label_at(at), strings));
    }
  }
  return rows;
}

std::vector<CausalTree> Sites::trees(size_t limit, Strings& strings) const {
  std::vector<CausalTree> trees;
  for (const auto& [site, shape] : std::span(trees_).first(std::min(limit, trees_.size()))) {
    const Label place = copied(site, strings);
    trees.push_back({place[0], place[1], shape.example_operation, shape.root});
  }
  return trees;
}

}  // namespace tinyprof::analyzer::html
