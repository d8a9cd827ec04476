// Which block points to which. It is made in one pass over the memory, in order of address, and the process can run
// again before anything is asked of it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runner/scan/roots.h"
#include "runner/scan/sorted_blocks.h"
#include "shared/base/spans.h"

namespace tinyprof::runner {

// A program may use all that malloc_usable_size gives it, which is more than it asked for.
enum class Slack : uint8_t {
  unused,
  glibc,     // Up to the end of the chunk.
  jemalloc,  // Up to the next size class, of which there are four for each power of two.
  unknown,   // As much as any allocator is known to add.
};

// With several heaps, the pages that a block lies in tell whose it is.
struct SlackByAddress {
  Slack elsewhere = Slack::unused;
  std::vector<Span> glibcs = {};
  std::vector<Span> jemallocs = {};

  [[nodiscard]] Slack at(uint64_t address) const {
    return contains(glibcs, address) ? Slack::glibc : contains(jemallocs, address) ? Slack::jemalloc : elsewhere;
  }
};

inline constexpr uint32_t max_edges = UINT32_MAX / 2;

struct HeapGraph {
  struct RootEdge {
    uint64_t slot;  // The pointer's address, if the root is a module's data.
    uint32_t root;
    BlockNumber target;
  };

  // Throws Error and std::bad_alloc.
  HeapGraph(SortedBlocks&& live, std::vector<Root> all_roots, ProcessMemory& memory, const CodeMap& code,
            const SlackByAddress& slack);

  [[nodiscard]] std::span<const BlockNumber> targets_of(BlockNumber block) const {
    return {edges.data() + first_edge[block], edges.data() + first_edge[block + 1]};
  }

  SortedBlocks blocks;
  std::vector<Root> roots;
  std::vector<RootEdge> root_edges;  // In order of root.
  PageArray<uint32_t> first_edge;
  std::vector<BlockNumber> edges;
  // For each block, 0 or its first word's place in `vtables`, from 1. Any word that points into a module may be one.
  PageArray<uint32_t> types;
  std::vector<uint64_t> vtables;
};

// For each block, whether a chain of pointers leads to it from a root.
std::vector<bool> find_reachable(const HeapGraph& graph);

}  // namespace tinyprof::runner
