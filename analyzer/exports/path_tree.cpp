#include "analyzer/exports/path_tree.h"

namespace tinyprof::analyzer {

PathTree::PathTree(const Stacks& stacks, Labeller labeller)
    : stacks_(stacks), labeller_(std::move(labeller)), node_of_frame_(stacks.tree().size()) {}

uint32_t PathTree::add(StackIndex stack) {
  if (stacks_[stack].leaf == 0) return descend(0, 0);
  const ledger::FrameTree& frames = stacks_.tree();
  std::vector<uint32_t> unseen;
  uint32_t frame = stacks_.caller_node(stack);
  for (; frame != 0 && node_of_frame_[frame] == 0; frame = frames[frame].caller) unseen.push_back(frame);
  uint32_t node = node_of_frame_[frame];
  for (; !unseen.empty(); unseen.pop_back()) {
    node = node_of_frame_[unseen.back()] = descend(node, frames[unseen.back()].address);
  }
  return descend(node, stacks_.site(stack));
}

std::vector<uint32_t> PathTree::labels(uint32_t node) const {
  std::vector<uint32_t> labels;
  for (; node != 0; node = nodes_[node].caller) labels.push_back(nodes_[node].label);
  return labels;
}

uint32_t PathTree::descend(uint32_t node, uint64_t address) {
  const auto [entry, added] = labels_at_.try_emplace(address);
  if (added) entry->second = labeller_(address);
  for (const uint32_t label : entry->second) {
    node = children_.of(std::pair(node, label), [&](uint32_t) { nodes_.push_back({node, label}); });
  }
  return node;
}

}  // namespace tinyprof::analyzer
