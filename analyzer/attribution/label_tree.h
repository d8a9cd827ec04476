// A tree of numbered labels, in which equal paths from the root share one node. With the names of frames as labels, it
// merges stacks.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <vector>

#include "analyzer/definitions/stacks.h"

namespace tinyprof::analyzer {

class LabelTree {
 public:
  // Node 0 is the root, which has no label. As a child or a sibling, 0 stands for none.
  struct Node {
    uint32_t parent = 0;  // Always a lower index.
    uint32_t label = 0;
    uint32_t last_child = 0;
    uint32_t older_sibling = 0;
  };
  // The labels of the frames at an address, innermost first. Address 0 stands for a stack with no frames.
  using Labeller = std::function<std::vector<uint32_t>(uint64_t address)>;

  // Adds the child if it is new.
  uint32_t child(uint32_t parent, uint32_t label);

  // Call it before the stacks of each ledger are added.
  void use_stacks(const Stacks& stacks, Labeller labeller);
  // The node of the stack's innermost frame. Takes time only for frames that no earlier stack had.
  uint32_t add(StackIndex stack);

  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  [[nodiscard]] std::vector<uint32_t> children(uint32_t parent) const;
  // From the node up to the root.
  [[nodiscard]] std::vector<uint32_t> labels(uint32_t node) const;

 private:
  uint32_t descend(uint32_t node, uint64_t address);

  std::vector<Node> nodes_{Node{}};
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> children_;
  // These four are for the ledger at hand.
  const Stacks* stacks_ = nullptr;
  Labeller labeller_;
  std::vector<uint32_t> node_of_frame_;  // By index in the ledger's FrameTree; 0 until it is added.
  absl::flat_hash_map<uint64_t, std::vector<uint32_t>> labels_at_;
};

}  // namespace tinyprof::analyzer
