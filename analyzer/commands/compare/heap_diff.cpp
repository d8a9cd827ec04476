#include "analyzer/commands/compare/heap_diff.h"

#include <algorithm>

#include "analyzer/render/cells.h"

namespace tinyprof::analyzer {
namespace {

bool has_more_rss(const Measurement& higher, const Measurement& lower) {
  const uint64_t less = lower.sum.peak_rss().value_or(0);
  return higher.sum.peak_rss().value_or(0) > less + less / 50 + rss_noise(lower, higher);
}

Measurement::Observer for_side(const HeapDiff::Observer& observer, bool is_after) {
  return observer ? std::bind_front(observer, is_after) : Measurement::Observer();
}

}  // namespace

HeapDiff::HeapDiff(const DiffOptions& options, const Observer& observer)
    : before(options.before, options.compared.costs, false, for_side(observer, false)),
      after(options.after, options.compared.costs, false, for_side(observer, true)),
      costs(options.compared.costs) {
  before.sum.require_heap();
  after.sum.require_heap();
  if (const auto named = std::ranges::find_if(costs, needs_scan);
      named != costs.end() && !options.compared.by_default) {
    for (const Measurement* side : {&before, &after}) side->sum.require_scans(*named);
  }
  lost_is_unknown = !(before.sum.all_have_scans() && after.sum.all_have_scans()) && std::erase(costs, Cost::lost) != 0;
  const std::optional<uint64_t> rss_before = before.sum.peak_rss();
  const std::optional<uint64_t> rss_after = after.sum.peak_rss();
  if (options.compared.by_default && !after.analysis().window().excludes_rss() && rss_before && rss_after)
    rss = {*rss_before, *rss_after};
  // Within the noise, every function's resident bytes would differ a little.
  rss_changed = rss && (has_more_rss(after, before) || has_more_rss(before, after));
  if (rss_changed && before.sum.add_cost(Cost::resident) && after.sum.add_cost(Cost::resident))
    costs.push_back(Cost::resident);
  totals = {{}, before.totals(), after.totals()};
  changes = changes_between(before, after, costs);
}

std::vector<HeapDiff::TotalCells> HeapDiff::total_cells() const {
  std::vector<TotalCells> rows;
  for (const Cost cost : costs) {
    const uint64_t old_value = totals.before[cost];
    const uint64_t new_value = totals.after[cost];
    rows.push_back({cost, std::string(info(cost).name), format_cost(cost, old_value), format_cost(cost, new_value),
                    old_value == new_value ? "none" : totals.text(cost), growth_text(cost, old_value, new_value)});
  }
  if (!rss) return rows;
  const auto [old_rss, new_rss] = *rss;
  rows.push_back({std::nullopt, "peak RSS", format_bytes(old_rss), format_bytes(new_rss),
                  old_rss == new_rss ? "none" : format_change(Cost::resident, __int128{new_rss} - old_rss),
                  growth_cell(old_rss, new_rss), old_rss != new_rss && !rss_changed});
  return rows;
}

}  // namespace tinyprof::analyzer
