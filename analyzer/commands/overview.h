// What the overview shows, gathered once for its two renderings.
#pragma once

#include <optional>
#include <vector>

#include "analyzer/commands/overview_pools.h"
#include "analyzer/commands/overview_sites.h"
#include "analyzer/costs/allocators.h"
#include "analyzer/figures/tree_profiler.h"
#include "analyzer/figures/unknowns.h"
#include "analyzer/resident/summary.h"

namespace tinyprof::analyzer {

struct Overview {
  // Replays the recording. Throws Error.
  explicit Overview(const Query& query);
  void charge(const ImageProfile& image, std::span<const Cost> costs);

  OverviewSites sites;
  PoolRefills refills;
  TreeProfiler tree;
  std::vector<PoolSites> pools;
  std::optional<UnseenHeap> unseen;
  bool unseen_is_ranked = false;  // By `resident`, which is then the only list in `sites`.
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
