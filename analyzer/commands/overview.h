// What the overview shows, gathered once for its two renderings.
#pragma once

#include <optional>
#include <vector>

#include "analyzer/commands/overview_sites.h"
#include "analyzer/costs/allocators.h"
#include "analyzer/figures/tree_profiler.h"
#include "analyzer/figures/unknowns.h"
#include "analyzer/resident/summary.h"

namespace tinyprof::analyzer {

struct Overview {
  // Replays the recording. Throws Error.
  explicit Overview(const Query& query);

  OverviewSites sites;
  TreeProfiler tree;
  std::optional<UnseenHeap> unseen;
  uint64_t events = 0;
  uint64_t untracked_frees = 0;
  uint64_t stacks_without_unwind_info = 0;
  uint64_t images_by_libunwind = 0;
  uint64_t images_without_libunwind = 0;  // It was asked for, but they could not load it.
  // These two are of the primary image.
  std::vector<AllocatorCosts> allocators;
  std::optional<ResidentSummary> resident;
};

void write_overview_text(const Query& query, const Overview& overview, Output& out);

}  // namespace tinyprof::analyzer
