// Remembers the site of each stack of a ledger that is still growing.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "analyzer/attribution/place.h"
#include "analyzer/watch/live_counter.h"

namespace tinyprof::analyzer {

// Names arrive after their stacks, and which code is a wrapper depends on the other stacks too. So after either has
// changed all sites are found anew, but the more stacks there are, the more seldom.
class SiteCache {
 public:
  SiteCache(const ReplayResult& ledger, const LiveCounter& counter, const Wrappers& wrappers, Places& places);
  SiteCache(const SiteCache&) = delete;

  // Whether to make a new one. `age_ns` is that of this one.
  [[nodiscard]] bool is_due(uint64_t age_ns) const;

  // With an empty `path`, the stack's site. Otherwise the caller that comes next, if the stack has that site and those
  // callers and goes on. All are numbers in `places`.
  std::optional<uint32_t> place_after(StackIndex stack, std::span<const uint32_t> path);

 private:
  bool is_at(FramePosition position, uint32_t number);

  const ReplayResult& ledger_;
  const LiveCounter& counter_;
  const Places& places_;
  uint64_t names_revision_;
  size_t stacks_;
  Profile profile_;
  SiteFinder finder_;
  FramePlaces frames_;
  std::vector<std::optional<uint32_t>> sites_;  // By stack.
};

}  // namespace tinyprof::analyzer
