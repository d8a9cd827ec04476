// What the overview shows, gathered once for its two renderings.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analyzer/cli/command.h"
#include "analyzer/costs/allocators.h"
#include "analyzer/costs/profile.h"
#include "analyzer/ranking/leak_filter.h"
#include "analyzer/reports/image_summary.h"
#include "analyzer/reports/overview_sites.h"
#include "analyzer/resident/summary.h"

namespace tinyprof::analyzer {

struct Overview {
  // The image that used most, which is shown in full.
  struct Lead {
    ImageSummary summary;
    Ledger ledger;
    Profile profile;
    std::vector<AllocatorCosts> allocators;
    std::optional<ResidentSummary> resident;
  };

  explicit Overview(const Invocation& invocation) : leak_filter(invocation) {}

  LeakFilter leak_filter;
  std::optional<Lead> lead;
  OverviewSites sites;               // Of the lead.
  std::vector<ImageSummary> images;  // The largest peak first.
  Costs totals;                      // Sums, but for the peak, which is the largest of any image.
  uint64_t events = 0;
  uint64_t untracked_frees = 0;
  uint64_t stacks_without_unwind_info = 0;
};

void write_overview_text(const Invocation& invocation, Analysis& analysis, const Overview& overview);

}  // namespace tinyprof::analyzer
