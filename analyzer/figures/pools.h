// Tells when a pool's own blocks, and not the heap's, are the answer.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analyzer/costs/allocators.h"
#include "analyzer/figures/tree_profiler.h"

namespace tinyprof::analyzer {

// How much of a cost of the heap is memory that a pool took for itself. The heap charges that to whichever caller
// found the pool empty.
class PoolRefills {
 public:
  struct Share {
    std::string pool;
    uint64_t value = 0;
  };

  // It must take part in the image's first replay.
  AllocatorCounter& counter_for(const RecordedImage& image) { return counters_[&image]; }
  void add(const RecordedImage& image, Cost cost, std::span<const Charge> charges);

  // The pool that took more than half of what was added for this cost.
  [[nodiscard]] std::optional<Share> most_of(Cost cost) const;
  // The names of the pools that may hold much beside these totals of the heap, the largest first.
  [[nodiscard]] std::vector<std::string> large_pools(const Costs& heap) const;

 private:
  struct Sums {
    uint64_t total = 0;
    std::map<std::string, uint64_t> by_pool;
  };

  std::map<const RecordedImage*, AllocatorCounter> counters_;
  std::map<Cost, Sums> sums_;
};

// Whether a pool's bytes deserve a place on the first screen, beside the same figure of the heap.
bool holds_much(uint64_t pool_bytes, uint64_t heap_bytes);

// The cost of a pool's blocks that answers the same question as this one of the heap.
Cost pool_cost_for(Cost cost);

}  // namespace tinyprof::analyzer
