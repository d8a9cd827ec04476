#include "analyzer/attribution/label_tree.h"

#include <cassert>

namespace tinyprof::analyzer {

uint32_t LabelTree::child(uint32_t parent, uint32_t label) {
  const auto [entry, added] = children_.try_emplace({parent, label}, nodes_.size());
  if (added) nodes_.push_back({parent, label, 0, std::exchange(nodes_[parent].last_child, entry->second)});
  return entry->second;
}

void LabelTree::use_stacks(const Stacks& stacks, Labeller labeller) {
  stacks_ = &stacks;
  labeller_ = std::move(labeller);
  node_of_frame_.assign(stacks.tree().size(), 0);
  labels_at_.clear();
}

uint32_t LabelTree::add(StackIndex stack) {
  assert(stacks_ != nullptr);
  if ((*stacks_)[stack].leaf == 0) return descend(0, 0);
  const ledger::FrameTree& frames = stacks_->tree();
  std::vector<uint32_t> unseen;
  uint32_t frame = stacks_->caller_node(stack);
  for (; frame != 0 && node_of_frame_[frame] == 0; frame = frames[frame].caller) unseen.push_back(frame);
  uint32_t node = node_of_frame_[frame];
  for (; !unseen.empty(); unseen.pop_back()) {
    node = node_of_frame_[unseen.back()] = descend(node, frames[unseen.back()].address);
  }
  return descend(node, stacks_->site(stack));
}

std::vector<uint32_t> LabelTree::children(uint32_t parent) const {
  std::vector<uint32_t> children;
  for (uint32_t node = nodes_[parent].last_child; node != 0; node = nodes_[node].older_sibling)
    children.push_back(node);
  return children;
}

std::vector<uint32_t> LabelTree::labels(uint32_t node) const {
  std::vector<uint32_t> labels;
  for (; node != 0; node = nodes_[node].parent) labels.push_back(nodes_[node].label);
  return labels;
}

uint32_t LabelTree::descend(uint32_t node, uint64_t address) {
  const auto [entry, added] = labels_at_.try_emplace(address);
  if (added) entry->second = labeller_(address);
  for (size_t depth = entry->second.size(); depth-- > 0;) node = child(node, entry->second[depth]);
  return node;
}

}  // namespace tinyprof::analyzer
