// What page operations cost: the program's own mappings, and the growth of its allocator.
#pragma once

#include <sys/mman.h>

#include <cstdint>

#include "shared/base/range_map.h"
#include "shared/ledger/model/event.h"

namespace tinyprof::ledger {

// A page operation, once it is known whether the allocator or the program made it.
struct PageChange {
  const Event& event;  // Its `detail` may have been dropped.
  uint32_t protection = 0;
  uint32_t flags = 0;
  bool by_allocator = false;  // Made inside a heap call, and not by the program itself.
  uint32_t stack = 0;         // The heap call's if `by_allocator`, otherwise its own.
  // The rest is the replay's.
  uint32_t thread = 0;  // An index into ReplayResult::threads.
  bool in_window = true;
  const Event* owner = nullptr;  // The annotated allocator's call that this operation served, if any.
};

// A call to an arena, a pool or the like.
constexpr bool is_annotated(const Event& event) {
  return event.layer == Layer::logical_allocator && event.producer != Producer::process &&
         event.producer != Producer::boundary;
}

// An `mmap` or `mremap`, and not a `brk`.
constexpr bool makes_mapping(const Event& event) {
  return (event.kind == Kind::map || event.kind == Kind::remap) && event.call != Call::brk;
}

// Takes away what an operation unmaps or maps over.
template <class Value>
void erase_replaced(RangeMap<Value>& ranges, const PageChange& change,
                    const typename RangeMap<Value>::Gone& gone = {}) {
  const Event& event = change.event;
  if (event.kind == Kind::unmap) ranges.erase(event.address, event.old_len, gone);
  if (event.kind == Kind::remap && (change.flags & MREMAP_DONTUNMAP) == 0) {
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
  uint64_t make_usable(uint64_t start, uint64_t len);

  RangeMap<bool> usable_;
};

// Gives the bytes that were not usable before. An arena grows a page at a time, so a range joins the one before it.
inline uint64_t AllocatorGrowth::make_usable(uint64_t start, uint64_t len) {
  const uint64_t added = len - usable_.erase(start, len);
  const auto before = usable_.first_ending_after(start - 1);
  const uint64_t first = before != usable_.ranges().end() && before->first < start ? before->first : start;
  usable_.assign(first, start - first + std::min(len, UINT64_MAX - start), true);
  return added;
}

inline uint64_t AllocatorGrowth::bytes_taken(const PageChange& change) {
  const Event& event = change.event;
  erase_replaced(usable_, change);
  // Other writers record no protection, so for them a map is always usable and a protect says nothing.
  const bool protection_known = event.call == Call::mmap || event.call == Call::mprotect;
  const bool inaccessible = protection_known && change.protection == PROT_NONE;

  if (event.kind == Kind::protect && inaccessible) usable_.erase(event.address, event.len);
  if (inaccessible) return 0;
  if (event.kind == Kind::protect && protection_known) return make_usable(event.address, event.len);
  if (event.kind != Kind::map && event.kind != Kind::remap) return 0;
  make_usable(event.address, event.len);
  return event.kind == Kind::map ? event.len : event.len - std::min(event.len, event.old_len);
}

}  // namespace tinyprof::ledger
