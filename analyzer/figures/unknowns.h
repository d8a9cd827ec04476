// Says when most of a figure has no known cause, so that no report ranks the rest as if it were the answer.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "analyzer/figures/tree_profiler.h"

namespace tinyprof::analyzer {

// The sum of the charges whose stacks lack their outer callers.
uint64_t cut_short(const ReplayResult& ledger, std::span<const Charge> charges);
// "93% of it is in stacks that were cut short, ...", if that is more than half.
std::optional<std::string> cut_short_notice(Cost cost, uint64_t cut, uint64_t total);

// The part of the peak of RSS that may be in an allocator that was not seen.
struct UnseenHeap {
  uint64_t bytes = 0;
  uint64_t rss = 0;

  // None unless there is such an allocator, and the recorded heap is the smaller part.
  static std::optional<UnseenHeap> of(const Analysis& analysis, const TreeFigures& figures);
  [[nodiscard]] std::string notice() const;
  // That, or nothing.
  static std::vector<std::string> notices(const TreeProfiler& tree);
  // Whether the cost `resident` has most of it. It does not if the allocator's mappings were not seen either, as in a
  // static program. This may replay the recording again, and call the tree's charger.
  [[nodiscard]] bool is_ranked_by_resident(TreeProfiler& tree) const;
};

}  // namespace tinyprof::analyzer
