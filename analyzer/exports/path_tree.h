// Merges the stacks of one ledger into a tree of labelled frames, in which equal lists of labels share one node.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "analyzer/exports/numbering.h"
#include "analyzer/replay/stacks.h"

namespace tinyprof::analyzer {

class PathTree {
 public:
  struct Node {
    uint32_t caller = 0;  // Always a lower index. Node 0 is the root, and no frame.
    uint32_t label = 0;
  };
  // The labels of the frames at an address, outermost first. Address 0 stands for a stack with no frames.
  using Labeller = std::function<std::vector<uint32_t>(uint64_t address)>;

  PathTree(const Stacks& stacks, Labeller labeller);

  // The node of the stack's innermost frame. Takes time only for frames that no earlier stack had.
  uint32_t add(StackIndex stack);

  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  // From the node outwards.
  [[nodiscard]] std::vector<uint32_t> labels(uint32_t node) const;

 private:
  uint32_t descend(uint32_t node, uint64_t address);

  const Stacks& stacks_;
  Labeller labeller_;
  std::vector<Node> nodes_{Node{}};
  std::vector<uint32_t> node_of_frame_;  // By index in the ledger's FrameTree; 0 until it is added.
  Numbering<std::pair<uint32_t, uint32_t>> children_;
  absl::flat_hash_map<uint64_t, std::vector<uint32_t>> labels_at_;
};

}  // namespace tinyprof::analyzer
