// The dominator tree of a graph. A node dominates another if every path from the entry to the other goes through it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "shared/base/page_array.h"

namespace tinyprof::runner {

// The edges of node n are edges[first_edge[n]] up to edges[first_edge[n + 1]].
struct Digraph {
  std::span<const uint32_t> first_edge;
  std::span<const uint32_t> edges;

  [[nodiscard]] std::span<const uint32_t> targets_of(uint32_t node) const {
    return edges.subspan(first_edge[node], first_edge[node + 1] - first_edge[node]);
  }
};

// Nodes are known by their place in a depth-first order, in which a node follows its dominators. Place 0 is the entry,
// which is no node of the graph and has an edge to each root.
struct DominatorTree {
  uint32_t size = 1;
  PageArray<uint32_t> node_at;    // Only those that can be reached.
  PageArray<uint32_t> dominator;  // The immediate one, by place.
};

// The roots come in ranks. A node that is reached from one rank has no edge from any node that only a later rank
// reaches. No edge leads to a root.
DominatorTree find_dominators(const Digraph& graph, std::span<const std::vector<uint32_t>> ranks_of_roots);

}  // namespace tinyprof::runner
