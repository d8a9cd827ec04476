// What page operations cost: the program's own mappings, and the growth of its allocator.
#pragma once

#include <sys/mman.h>

#include <cstdint>

#include "analyzer/replay/consumer.h"
#include "shared/base/range_map.h"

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

inline uint64_t AllocatorGrowth::bytes_taken(const PageChange& change) {
  using ledger::Kind;
  const ledger::Event& event = change.event;
  erase_replaced(usable_, change);
  // Other writers record no protection, so for them a map is always usable and a protect says nothing.
  const bool protection_known = event.call == Call::mmap || event.call == Call::mprotect;
  const bool inaccessible = protection_known && change.protection == PROT_NONE;

  if (event.kind == Kind::protect && inaccessible) usable_.erase(event.address, event.len);
  if (inaccessible) return 0;
  if (event.kind == Kind::protect && protection_known) {
    return event.len - usable_.assign(event.address, event.len, true);
  }
  if (event.kind != Kind::map && event.kind != Kind::remap) return 0;
  usable_.assign(event.address, event.len, true);
  return event.kind == Kind::map ? event.len : event.len - std::min(event.len, event.old_len);
}

}  // namespace tinyprof::analyzer
