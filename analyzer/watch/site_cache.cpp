#include "analyzer/watch/site_cache.h"

namespace tinyprof::analyzer {
namespace {

// A SiteFinder asks only which stacks allocate.
Profile allocating_stacks(const LiveCounter& counter) {
  Profile profile;
  for (StackIndex stack = 0; stack < counter.stacks(); ++stack) {
    if (counter.has_allocated(stack))
      profile.stacks.emplace_back(StackCosts{.stack = stack, .costs = {}}).costs[Cost::calls] = 1;
  }
  return profile;
}

}  // namespace

SiteCache::SiteCache(const ReplayResult& ledger, const LiveCounter& counter, const Wrappers& wrappers, Places& places)
    : ledger_(ledger),
      counter_(counter),
      places_(places),
      names_revision_(ledger.names.revision()),
      stacks_(counter.stacks()),
      profile_(allocating_stacks(counter)),
      finder_(ledger, profile_, wrappers),
      frames_(ledger, places) {}

bool SiteCache::is_due(uint64_t age_ns) const {
  constexpr uint64_t rest_per_stack_ns = 500'000;  // Finding a site takes a few microseconds.
  const bool has_changed = names_revision_ != ledger_.names.revision() || stacks_ != counter_.stacks();
  return has_changed && age_ns >= stacks_ * rest_per_stack_ns;
}

// The user may have opened a place before its full name had arrived: when it had only a function, or only an address.
bool SiteCache::is_at(FramePosition position, uint32_t number) {
  if (frames_.number_of(position) == number) return true;
  const Place& place = places_[number];
  const Names& names = ledger_.names;
  if (!position || place.line != 0 || place.module != names.module_path(position.address)) return false;
  return place.function ==
         (place.named ? names.frames(position.address).back().function : names.address_text(position.address));
}

std::optional<uint32_t> SiteCache::place_after(StackIndex stack, std::span<const uint32_t> path) {
  sites_.resize(counter_.stacks());
  std::optional<uint32_t>& site = sites_[stack];
  if (!site) site = frames_.number_of(finder_.site(stack));
  if (path.empty()) return site;
  if (site != path.front() && !is_at(finder_.site(stack), path.front())) return std::nullopt;
  FramePosition position = finder_.caller(finder_.site(stack));
  for (const uint32_t caller : path.subspan(1)) {
    if (!position || !is_at(position, caller)) return std::nullopt;
    position = finder_.caller(position);
  }
  return position ? std::optional(frames_.number_of(position)) : std::nullopt;
}

}  // namespace tinyprof::analyzer
