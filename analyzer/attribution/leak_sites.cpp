#include "analyzer/attribution/leak_sites.h"

#include <algorithm>

namespace tinyprof::analyzer {

void LeakSites::add(const ReplayResult& ledger, const Profile& profile, SiteFinder& finder) {
  if (!profile.scan) return;
  const LostHeap& lost = profile.scan->lost;
  absl::flat_hash_map<StackIndex, uint32_t> known_places;
  const auto place_of = [&](StackIndex stack) {
    const auto [entry, added] = known_places.try_emplace(stack);
    if (added) entry->second = places_.number_of(place_at(ledger, finder.site(stack)));
    return entry->second;
  };

  std::map<StackIndex, uint64_t> bytes_by_head;
  for (const LostHeap::Part& part : lost.parts) {
    Head& head = heads_[place_of(lost.head_stack(part))];
    TypedBlocks& sum = lost.is_direct(part) ? head.direct : head.through[place_of(part.stack)];
    sum.add({part.bytes, part.blocks}, profile.scan->names.type_name(lost.groups[part.group].type));
    if (!lost.is_direct(part)) indirect_ += {part.bytes, part.blocks};
    bytes_by_head[lost.head_stack(part)] += part.bytes;
  }
  for (const auto& [stack, bytes] : bytes_by_head) {
    Head& head = heads_[place_of(stack)];
    if (bytes < head.costliest) continue;
    head.costliest = bytes;
    head.callers.clear();
    for (FramePosition at = finder.site(stack); head.callers.size() < max_callers_ && (at = finder.caller(at));) {
      head.callers.push_back(place_at(ledger, at));
    }
  }
  add_unjoined(ledger, profile, finder);
}

// The notes do not list these threads' blocks. So a window keeps as many threads of a stack as it keeps blocks.
void LeakSites::add_unjoined(const ReplayResult& ledger, const Profile& profile, SiteFinder& finder) {
  if (!profile.scan || profile.scan->unjoined.empty()) return;
  absl::flat_hash_map<StackIndex, uint64_t> blocks;
  for (const Charge& charge : charges(profile, Cost::reachable)) blocks[charge.stack] += charge.blocks;
  std::vector<Charge> started;
  for (const auto& [stack, threads, stack_bytes] : profile.scan->unjoined) {
    const uint64_t kept = std::min(threads, blocks[stack]);
    if (kept != 0) started.push_back({stack, 0, stack_bytes / threads * kept, kept});
    unjoined_threads_ += kept;
  }
  unjoined_.add(ledger, finder, started);
}

std::string LeakSites::unjoined_text() const {
  const std::vector<Site> starters = unjoined_.top(SIZE_MAX);
  if (starters.empty()) return {};
  const size_t more = starters.size() - 1;
  return fmt::format("{} ended without being joined, keeping {} of stack mapped (not in lost); started in {}{}",
                     count_of(unjoined_threads_, "thread"), format_bytes(unjoined_.total()),
                     site_text(starters.front().place), more == 0 ? "" : " and " + count_of(more, "more site"));
}

std::vector<LeakSite> LeakSites::sites() const {
  const auto is_before = [](uint64_t a_bytes, const Place& a, uint64_t b_bytes, const Place& b) {
    return a_bytes != b_bytes ? a_bytes > b_bytes : ByName()(a, b);
  };
  std::vector<LeakSite> sites;
  for (const auto& [place, head] : heads_) {
    LeakSite& site = sites.emplace_back(LeakSite{places_[place], head.direct, {}, {}, head.callers});
    for (const auto& [other, blocks] : head.through) {
      site.through.push_back({places_[other], blocks});
      site.indirect += {blocks.bytes(), blocks.blocks()};
    }
    std::ranges::sort(site.through, [&](const LeakSite::Through& a, const LeakSite::Through& b) {
      return is_before(a.blocks.bytes(), a.place, b.blocks.bytes(), b.place);
    });
  }
  std::ranges::sort(
      sites, [&](const LeakSite& a, const LeakSite& b) { return is_before(a.bytes(), a.place, b.bytes(), b.place); });
  return sites;
}

}  // namespace tinyprof::analyzer
