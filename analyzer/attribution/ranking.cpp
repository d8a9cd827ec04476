#include "analyzer/attribution/ranking.h"

#include <algorithm>

namespace tinyprof::analyzer {

Ranking Ranking::with_named_callers() {
  Ranking ranking;
  ranking.keeps_named_callers_ = true;
  return ranking;
}

void Ranking::add(const ReplayResult& ledger, SiteFinder& finder, std::span<const Charge> charges) {
  frames_.clear();
  for (const Charge& charge : charges) {
    if (is_signed_) {
      sums_[0].value += charge.value;
    } else {
      checked_add(sums_[0].value, charge.value);
    }
    FramePosition position = finder.site(charge.stack);
    uint32_t node = 0;
    size_t levels = depth_ + 1;
    if (holds_sites(grouping_)) {
      node = descend(node, group_of(ledger, position, charge), charge);
      --levels;
    }
    for (size_t level = 0; level < levels && (position || level == 0); ++level) {
      node = descend(node, frame_at(ledger, position, grouping_), charge);
      if (level == 0 && weight(charge.value) >= sums_[node].costliest) {
        Place callee;
        callee.function = finder.callee_of_site(charge.stack);
        sums_[node].via = callee.function.empty() ? no_place : places_.number_of(callee);
      }
      if (level + 1 < levels) position = finder.caller(position);
    }
    if (!keeps_named_callers_ || places_[sums_[node].place].named) continue;
    while (position && ledger.names.known_frames(position.address).empty()) position = finder.caller(position);
    if (position) descend(node, frame_at(ledger, position, Grouping::function), charge);
  }
}

Ranking::Part Ranking::part(Side side, size_t max_sites, size_t max_callers) const {
  std::vector<uint32_t> nodes = tree_.children(0);
  std::erase_if(nodes, [&](uint32_t node) {
    const uint64_t value = sums_[node].value;
    return side != Side::any && (value == 0 || is_negative(value) != (side == Side::negative));
  });
  Part part{sites_of(nodes, max_sites, max_callers), nodes.size()};
  for (const uint32_t node : nodes) part.total += sums_[node].value;
  return part;
}

std::vector<Site> Ranking::sites_of(std::vector<uint32_t> nodes, size_t limit, size_t max_callers) const {
  if (is_signed_) std::erase_if(nodes, [&](uint32_t node) { return sums_[node].value == 0; });
  const auto cut = nodes.begin() + static_cast<ptrdiff_t>(std::min(limit, nodes.size()));
  std::ranges::partial_sort(nodes, cut, [&](uint32_t a, uint32_t b) {
    if (weight(sums_[a].value) != weight(sums_[b].value)) return weight(sums_[a].value) > weight(sums_[b].value);
    return ByName()(places_[sums_[a].place], places_[sums_[b].place]);
  });
  std::vector<Site> sites;
  for (const uint32_t node : std::span(nodes.begin(), cut)) {
    const Sum& sum = sums_[node];
    sites.push_back({places_[sum.place], sum.value, sum.blocks, sum.via == no_place ? "" : places_[sum.via].function,
                     sites_of(tree_.children(node), max_callers, max_callers)});
  }
  return sites;
}

uint32_t Ranking::descend(uint32_t parent, Frame frame, const Charge& charge) {
  const uint32_t node = tree_.child(parent, frame.group);
  Sum& sum = node < sums_.size() ? sums_[node] : sums_.emplace_back();
  sum.value += charge.value;
  sum.blocks += charge.blocks;
  if (weight(charge.value) >= sum.costliest) {
    sum.costliest = weight(charge.value);
    sum.place = frame.place;
  }
  return node;
}

Ranking::Frame Ranking::group_of(const ReplayResult& ledger, FramePosition site, const Charge& charge) {
  Place place;
  if (grouping_ == Grouping::module) {
    place.module = ledger.names.module_path(site.address);
  } else {
    place.of_threads = true;
    place.thread_name = ledger.threads[charge.thread].name;
  }
  if (grouping_ != Grouping::thread) {
    const uint32_t group = places_.number_of(place);
    return {group, group};
  }
  // A renamed thread stays one row. Its first name tells it from another thread that had its id.
  const NamedThread& thread = ledger.threads[charge.thread];
  place.pid = ledger.pid();
  place.thread = thread.id;
  place.recording = recording_;
  const uint32_t own = places_.number_of(place);
  place.thread_name = ledger.threads[thread.first].name;
  return {own, places_.number_of(place)};
}

Ranking::Frame Ranking::frame_at(const ReplayResult& ledger, FramePosition position, Grouping grouping) {
  const auto [entry, added] = frames_.try_emplace({position.address, position.inlined, grouping});
  if (!added) return entry->second;
  Place place = place_at(ledger, position);
  const uint32_t own = places_.number_of(place);
  if (grouping == Grouping::function) place.line = 0;
  return entry->second = {own, places_.number_of(place)};
}

}  // namespace tinyprof::analyzer
