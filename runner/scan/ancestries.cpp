#include "runner/scan/ancestries.h"

#include <algorithm>

namespace tinyprof::runner {

bool Ancestries::has_part(uint32_t set, auto is_wanted) {
  constexpr uint64_t free_steps = 8;
  ++searches_;
  pending_.assign(1, set);
  for (size_t next = 0; next < pending_.size() && (next < free_steps || steps_left_ != 0); ++next) {
    if (next >= free_steps) --steps_left_;
    const uint32_t part = pending_[next];
    if (part == empty || std::exchange(nodes_[part].last_search, searches_) == searches_) continue;
    if (is_wanted(part)) return true;
    pending_.push_back(nodes_[part].first);
    if (nodes_[part].second != empty) pending_.push_back(nodes_[part].second);
  }
  return false;
}

uint32_t Ancestries::add(Node node) {
  nodes_.push_back(node);
  return static_cast<uint32_t>(nodes_.size() - 1);
}

uint32_t Ancestries::with_stack(uint32_t set, uint32_t stack) {
  const auto has_stack = [&](uint32_t part) { return nodes_[part].second == empty && nodes_[part].stack == stack; };
  if (set != empty && has_stack(set)) return set;
  const auto [entry, added] = with_stack_.try_emplace({set, stack});
  if (added) entry->second = has_part(set, has_stack) ? set : add({set, empty, stack, 0});
  return entry->second;
}

uint32_t Ancestries::united(uint32_t one, uint32_t other) {
  if (one == empty || one == other) return other;
  if (other == empty) return one;
  // A set's parts are older than it is.
  const uint32_t older = std::min(one, other);
  const uint32_t newer = std::max(one, other);
  const auto [entry, added] = united_.try_emplace({older, newer});
  if (added) {
    entry->second = has_part(newer, [&](uint32_t part) { return part == older; }) ? newer : add({older, newer, 0, 0});
  }
  return entry->second;
}

std::vector<ledger::LostBlocks::Ancestry> Ancestries::list() const {
  std::vector<ledger::LostBlocks::Ancestry> sets;
  for (const Node& node : nodes_) {
    ledger::LostBlocks::Ancestry& set = sets.emplace_back();
    if (node.first != empty) set.parents.push_back(node.first);
    node.second != empty ? set.parents.push_back(node.second) : set.stacks.push_back(node.stack);
  }
  return sets;
}

}  // namespace tinyprof::runner
