#include "runner/events/stack_tree.h"

#include <algorithm>

namespace tinyprof::runner {

constexpr uint8_t end_flag_mask = protocol::truncated | protocol::no_unwind_info;
constexpr uint64_t no_address = ~0ULL;
constexpr size_t max_trampolines = 16;

uint32_t StackPath::hook_caller() const {
  for (uint32_t index = depth; index > 1; --index) {
    if (nodes[index] == nodes[index - 1]) return nodes[index];
  }
  return leaf();
}

StackTree::StackTree(CodeMap& code, ledger::Sink& sink)
    : links_{{no_address}}, edges_(256), tree_(1), end_flags_(1), code_(code), sink_(sink) {}

StackTree::Edge& StackTree::edge_for(uint32_t parent, uint64_t address) {
  size_t place = place_of(address ^ uint64_t{parent} << 32 ^ parent, edges_.size());
  while (edges_[place].child != 0 && (edges_[place].address != address || edges_[place].parent != parent)) {
    if (++place == edges_.size()) place = 0;
  }
  return edges_[place];
}

uint32_t StackTree::other_child(uint32_t parent, uint64_t address, uint8_t flags) {
  if (code_.is_agent(address)) return parent;
  if (parent != 0 && links_[parent].first_child == 0) {
    const uint32_t child = add_node(parent, address, end_flags_[parent]);
    links_[parent].first_address = address;
    links_[parent].first_child = child;
    return child;
  }
  // Stacks that end differently share no node.
  const uint32_t key = parent != 0 ? parent : ~static_cast<uint32_t>(flags & end_flag_mask);
  Edge& edge = edge_for(key, address);
  if (edge.child != 0) return edge.child;
  const uint32_t child = add_node(parent, address, parent != 0 ? end_flags_[parent] : flags & end_flag_mask);
  edge = {address, key, child};
  if (++edge_count_ > edges_.size() / 2) {
    PageArray<Edge> old(2 * edges_.size());
    old.swap(edges_);
    old.consume([this](const Edge& moved) {
      if (moved.child != 0) edge_for(moved.parent, moved.address) = moved;
    });
  }
  return child;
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
  links_.push_back({no_address});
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
