// The edges of a tree: for a node and a key, a number above 0.
//
// A large tree is mostly used where it has just grown, which a hash table would scatter over all of memory. So a node
// holds its first edge itself, its first few share one cache line, and only the rest are hashed.
#pragma once

#include <array>
#include <cstdint>

#include "shared/base/page_array.h"

namespace tinyprof::runner {

class EdgeTable {
  static constexpr uint64_t no_key = ~0ULL;

 public:
  // The part that lies in each node. Zeroed memory will do.
  class OfNode {
    friend EdgeTable;
    uint64_t key_ = no_key;
    uint32_t value_ = 0;  // With no key, it is 0 or the number of the node's line.
  };

  // 0 unless that is the node's only edge.
  [[gnu::always_inline]] static uint32_t only(const OfNode& edges, uint64_t key) {
    return edges.key_ == key && key != no_key ? edges.value_ : 0;
  }

  // If it gives 0, the edge is new, and the caller sets it before the next call. `node` is the number of `edges`.
  uint32_t& value(OfNode& edges, uint32_t node, uint64_t key) {
    uint32_t* const near = near_value(edges, key);
    return near != nullptr ? *near : hashed_value(node, key);
  }
  // The same, but null for an edge that would be hashed.
  uint32_t* near_value(OfNode& edges, uint64_t key);

 private:
  struct Line {
    std::array<uint64_t, 5> keys;
    std::array<uint32_t, 5> values;
    uint32_t count;
  };
  static_assert(sizeof(Line) == 64);
  struct Hashed {
    uint64_t key;
    uint32_t node;
    uint32_t value;  // 0: the place is empty.
  };

  Hashed& place_for(uint32_t node, uint64_t key);
  uint32_t& hashed_value(uint32_t node, uint64_t key);

  PageVector<Line> lines_{Line{}};
  PageArray<Hashed> hashed_{64};
  size_t hashed_count_ = 0;
};

}  // namespace tinyprof::runner
