// What page operations cost: the program's own mappings, and the growth of its allocator.
#pragma once

#include <sys/mman.h>

#include <cstdint>

#include "analyzer/costs/range_map.h"
#include "analyzer/replay/consumer.h"

namespace tinyprof::analyzer {

// An `mmap` or `mremap`, and not a `brk`.
constexpr bool makes_mapping(const ledger::Event& event) {
  return (event.kind == ledger::Kind::map || event.kind == ledger::Kind::remap) && event.call != Call::brk;
}

// Takes away what an operation unmaps or maps over.
template <class Value>
void erase_replaced(RangeMap<Value>& ranges, const PageChange& change,
                    const typename RangeMap<Value>::Gone& gone = {}) {
  const ledger::Event& event = change.event;
  if (event.kind == ledger::Kind::unmap) ranges.erase(event.address, event.old_len, gone);
  if (event.kind == ledger::Kind::remap && (change.flags & MREMAP_DONTUNMAP) == 0) {
    ranges.erase(event.old_address, event.old_len, gone);
  }
  if (makes_mapping(event)) ranges.erase(event.address, event.len, gone);
}

// Allocators reserve address space with PROT_NONE and open it up bit by bit. Only usable memory is growth.
class AllocatorGrowth {
 public:
  // The bytes that one of the allocator's operations took from the kernel.
  uint64_t bytes_taken(const PageChange& change);

 private:
  RangeMap<bool> usable_;
};

}  // namespace tinyprof::analyzer
