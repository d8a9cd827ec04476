#include "analyzer/definitions/stacks.h"

namespace tinyprof::analyzer {

std::vector<uint64_t> Stacks::frames(StackIndex index) const {
  if (stacks_[index].leaf == 0) return {};
  std::vector<uint64_t> addresses{site(index)};
  for (uint32_t node = caller_node(index); node != 0; node = tree()[node].caller) {
    addresses.push_back(tree()[node].address);
  }
  return addresses;
}

uint32_t Stacks::repeated_site_node(StackIndex index) const {
  const ledger::Stack& stack = stacks_[index];
  if (stack.site_repeated) return stack.leaf;
  uint32_t node = tree()[stack.leaf].caller;
  while (node != 0 && tree()[node].address != site(index)) node = tree()[node].caller;
  return node;
}

uint32_t Stacks::caller_node(StackIndex index) const {
  const uint32_t repeat = repeated_site_node(index);
  return tree()[repeat != 0 ? repeat : stacks_[index].leaf].caller;
}

uint64_t Stacks::v3_caller(StackIndex index) const { return tree()[tree()[repeated_site_node(index)].caller].address; }

std::vector<uint64_t> Stacks::call_addresses(StackIndex index) const {
  return ledger::call_addresses(stacks_[index], tree());
}

StackIndex Stacks::find(uint32_t id) const {
  if (id < in_order_) return id;
  const auto found = displaced_.find(id);
  return found == displaced_.end() ? 0 : found->second;
}

bool Stacks::define(const ledger::Stack& stack, const ledger::FrameTree& tree) {
  borrowed_ = &tree;
  ledger::Stack& slot = stacks_[index_of(stack.id)];
  if (slot.leaf != 0) return false;
  slot = stack;
  return true;
}

void Stacks::keep_tree(ledger::FrameTree tree) {
  kept_ = std::move(tree);
  borrowed_ = nullptr;
}

StackIndex Stacks::find_or_add(uint32_t id) {
  const auto next = static_cast<StackIndex>(stacks_.size());
  if (id == next && displaced_.empty()) {
    ++in_order_;
  } else if (const auto [entry, added] = displaced_.try_emplace(id, next); !added) {
    return entry->second;
  }
  stacks_.push_back({.id = id, .site_repeated = false});
  return next;
}

}  // namespace tinyprof::analyzer
