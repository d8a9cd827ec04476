#include "runner/events/stack_tree.h"

#include <algorithm>
#include <bit>

namespace tinyprof::runner {

constexpr uint8_t end_flag_mask = protocol::truncated | protocol::no_unwind_info;
constexpr size_t max_trampolines = 16;

uint32_t StackPath::hook_caller() const {
  for (uint32_t index = depth; index > 1; --index) {
    if (nodes[index] == nodes[index - 1]) return nodes[index];
  }
  return leaf();
}

uint32_t StackTree::other_child(uint32_t parent, uint64_t address, uint8_t flags) {
  if (code_.is_agent(address)) return parent;
  const uint32_t ending = (flags & end_flag_mask) >> std::countr_zero(end_flag_mask);
  uint32_t& child = parent != 0 ? edges_.value(links_[parent].children, parent, address)
                                : edges_.value(outermost_[ending], ~ending, address);
  if (child != 0) return child;
  child = static_cast<uint32_t>(tree_.size());
  return add_node(parent, address, parent != 0 ? end_flags_[parent] : flags & end_flag_mask);
}

uint32_t StackTree::add_node(uint32_t parent, uint64_t address, uint8_t end_flags) {
  // A handler returns to the first instruction of its trampoline: no call comes before that.
  if ((address & protocol::signal_frame_bit) != 0) {
    address = (address & ~protocol::signal_frame_bit) + 1;
    const bool known = std::ranges::find(trampolines_, address) != trampolines_.end();
    if (!known && trampolines_.size() < max_trampolines) trampolines_.push_back(address);
  }
  address = std::max<uint64_t>(address, 1);  // v3 has no address 0.
  code_.want_name(address);
  tree_.push_back({address, parent});
  links_.push_back({});
  end_flags_.push_back(end_flags);
  return static_cast<uint32_t>(tree_.size() - 1);
}

uint32_t StackTree::define(uint32_t leaf) {
  const uint32_t node = leaf != 0 ? leaf : add_node(0, 1, 0);
  leaves_.push_back(node);
  sink_.stack({.id = count(),
               .leaf = node,
               .truncated = (end_flags_[node] & protocol::truncated) != 0,
               .unwind_failed = leaf == 0,
               .no_unwind_info = (end_flags_[node] & protocol::no_unwind_info) != 0},
              tree_);
  return links_[leaf].stack_id = count();
}

uint32_t StackTree::renewed(uint32_t node, std::unordered_map<uint32_t, uint32_t>& done) {
  std::vector<uint32_t> pending;
  for (; !done.contains(node); node = tree_[node].caller) pending.push_back(node);
  uint32_t parent = done[node];
  for (; !pending.empty(); pending.pop_back()) {
    node = pending.back();
    const uint64_t address = code_.current_address(tree_[node].address);
    const bool is_unchanged = address == tree_[node].address && parent == tree_[node].caller;
    parent = is_unchanged ? node : child(parent, address, end_flags_[node]);
    done[node] = parent;
  }
  return parent;
}

void StackTree::renew(StackPath& path) {
  std::unordered_map<uint32_t, uint32_t> done{{0, 0}};
  for (uint32_t& node : std::span(path.nodes, path.depth + 1)) node = renewed(node, done);
  for (StackPath::Known& known : path.known) {
    if (const uint32_t node = renewed(known.node, done); node != known.node) known = {node, stack_id(node)};
  }
}

std::vector<bool> StackTree::stacks_through(Span code) const {
  std::vector<bool> by_node(tree_.size());
  for (uint32_t node = 1; node < tree_.size(); ++node) {
    by_node[node] = by_node[tree_[node].caller] || code.contains(tree_[node].address);
  }
  std::vector<bool> by_stack(leaves_.size());
  for (size_t stack = 0; stack < leaves_.size(); ++stack) by_stack[stack] = by_node[leaves_[stack]];
  return by_stack;
}

uint32_t StackTree::signal_frames(uint32_t node) const {
  uint32_t count = 0;
  for (; node != 0 && !trampolines_.empty(); node = tree_[node].caller) {
    count += static_cast<uint32_t>(std::ranges::count(trampolines_, tree_[node].address));
  }
  return count;
}

}  // namespace tinyprof::runner
