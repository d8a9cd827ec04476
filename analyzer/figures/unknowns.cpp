#include "analyzer/figures/unknowns.h"

#include <algorithm>

#include "analyzer/render/cells.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {

uint64_t cut_short(const ReplayResult& ledger, std::span<const Charge> charges) {
  uint64_t sum = 0;
  for (const Charge& charge : charges) {
    const ledger::Stack& stack = ledger.stacks[charge.stack];
    if (stack.leaf == 0 || stack.truncated || stack.unwind_failed || stack.no_unwind_info) sum += charge.value;
  }
  return sum;
}

std::optional<std::string> cut_short_notice(Cost cost, uint64_t cut, uint64_t total) {
  if (cut <= total / 2) return std::nullopt;
  return fmt::format("{} of {} is in stacks that were cut short, so the cause may lie beyond these frames",
                     share_cell(cut, total), info(cost).name);
}

std::optional<UnseenHeap> UnseenHeap::of(const Analysis& analysis, const TreeFigures& figures) {
  constexpr uint64_t least_notable = 4 << 20;
  if (analysis.window().pool) return std::nullopt;
  // Only the images with such an allocator can hold what it hides.
  uint64_t most = 0;
  for (const ImageSummary& image : figures.images) {
    const uint64_t rss = image.rss_bytes();
    if (image.has_unseen_heap) most += rss - std::min(rss, image.totals[Cost::peak]);
  }
  const uint64_t heap = figures.totals[Cost::peak];
  const uint64_t rss = figures.rss_bytes();
  const uint64_t unseen = std::min(most, rss - std::min(rss, heap));
  if (!analysis.heap_recorded() || unseen < least_notable || unseen <= rss / 2) return std::nullopt;
  return UnseenHeap{unseen, rss};
}

bool UnseenHeap::is_ranked_by_resident(TreeProfiler& tree) const {
  const Costs& totals = tree.figures().totals;
  return tree.add_cost(Cost::resident) && totals[Cost::resident] > totals[Cost::peak] + bytes / 2;
}

std::vector<std::string> UnseenHeap::notices(const TreeProfiler& tree) {
  const std::optional<UnseenHeap> unseen = of(tree.analysis(), tree.figures());
  return unseen ? std::vector{unseen->notice()} : std::vector<std::string>{};
}

std::string UnseenHeap::notice() const {
  return fmt::format(
      "Up to {} of RSS, {}, is in an allocator that was not seen, so the recorded heap is not the answer",
      share_cell(bytes, rss), format_bytes(bytes));
}

}  // namespace tinyprof::analyzer
