#include "analyzer/stack_model/stack_table.h"

namespace tinyprof::analyzer {

RowsOfLedger StackTable::add(const Addition& addition, SiteFinder& finder) {
  const ReplayResult& ledger = addition.ledger;
  tree_.use_stacks(ledger.stacks, [&](uint64_t address) {
    std::vector<uint32_t> labels(address == 0 ? 1 : ledger.names.frames(address).size());
    for (uint32_t inlined = 0; inlined < labels.size(); ++inlined)
      labels[inlined] = frames_.number_of(ledger, finder, {address, inlined, 0});
    return labels;
  });
  RowsOfLedger result{addition.profile.split, {}};
  for (const auto& [stack, thread, costs] : addition.profile.stacks) {
    Row key{.leaf = tree_.add(stack), .group = addition.group(thread)};
    key.site = key.leaf;
    const FramePosition site = finder.site(stack);
    for (FramePosition at = finder.innermost(stack); site && at && at != site; at = finder.outer(at))
      key.site = tree_.nodes()[key.site].parent;

    const auto [entry, added] = row_numbers_.try_emplace({key.leaf, key.site, key.group}, rows_.size());
    Row& row = added ? rows_.emplace_back(key) : rows_[entry->second];
    for (const Cost cost : addition.costs) checked_add(cost, row.costs[cost], costs[cost]);
    if (stack < addition.most_live.size()) row.most_live += addition.most_live[stack];
    result.by_stack_and_thread[{stack, thread}] = entry->second;
  }
  return result;
}

}  // namespace tinyprof::analyzer
