#include "analyzer/attribution/stack_matcher.h"

#include <algorithm>

#include "shared/attribution/pattern.h"

namespace tinyprof::analyzer {

StackMatcher::StackMatcher(const ReplayResult& ledger, std::span<const std::string> patterns)
    : ledger_(ledger), patterns_(patterns), by_node_(std::max<size_t>(ledger.stacks.tree().size(), 1), not_tried) {
  by_node_[0] = no_match;
}

std::optional<size_t> StackMatcher::match(StackIndex stack) {
  if (ledger_.stacks[stack].leaf == 0) return std::nullopt;
  uint32_t found = match_address(ledger_.stacks.site(stack));
  if (found != no_match) return found;

  const ledger::FrameTree& tree = ledger_.stacks.tree();
  const uint32_t first = ledger_.stacks.caller_node(stack);
  uint32_t last = first;
  for (; by_node_[last] == not_tried; last = tree[last].caller) {
    if (found = match_address(tree[last].address); found == no_match) continue;
    by_node_[last] = found;
    break;
  }
  found = by_node_[last];
  for (uint32_t node = first; node != last; node = tree[node].caller) by_node_[node] = found;
  return found == no_match ? std::nullopt : std::optional<size_t>(found);
}

uint32_t StackMatcher::match_address(uint64_t address) {
  const auto [entry, added] = by_address_.try_emplace(address, no_match);
  if (!added) return entry->second;
  const ledger::ModuleNote* module = ledger_.names.module(address);
  const auto found = std::ranges::find_if(patterns_, [&](const std::string& pattern) {
    if (module != nullptr && matches_part(pattern, module->path)) return true;
    return std::ranges::any_of(ledger_.names.frames(address), [&](const ledger::SourceFrame& frame) {
      return matches_part(pattern, frame.function) || matches_part(pattern, frame.file);
    });
  });
  if (found != patterns_.end()) entry->second = static_cast<uint32_t>(found - patterns_.begin());
  return entry->second;
}

}  // namespace tinyprof::analyzer
