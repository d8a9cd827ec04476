#include "analyzer/resident/page_owners.h"

#include <sys/mman.h>

#include <vector>

namespace tinyprof::analyzer {
namespace {

using ledger::Kind;
using Use = PageOwner::Use;

bool maps(const ledger::Event& event) { return event.kind == Kind::map || event.kind == Kind::remap; }

bool opens(const PageChange& change) { return change.event.kind == Kind::protect && change.protection != PROT_NONE; }

PageOwner owner_of(const PageChange& change, const PageCaller& caller) {
  const Use use = change.by_allocator ? Use::heap : maps_stack(change) ? Use::stack : Use::mapping;
  return {use, change.stack, change.event.seq, caller};
}

}  // namespace

bool maps_stack(const PageChange& change) {
  return !change.by_allocator && change.event.call == Call::mmap && (change.flags & (MAP_STACK | MAP_GROWSDOWN)) != 0;
}

// An allocator's page operation is delivered only when its heap call ends, and another thread may have the addresses by
// then.
void PageOwners::replace(uint64_t start, uint64_t len, uint64_t seq, const std::optional<PageOwner>& owner) {
  std::vector<std::pair<uint64_t, RangeMap<PageOwner>::Range>> newer;
  auto range = ranges_.first_ending_after(start);
  for (; range != ranges().end() && (range->first < start || range->first - start < len); ++range) {
    if (range->second.value.seq > seq) newer.emplace_back(*range);
  }
  ranges_.erase(start, len);
  if (owner) ranges_.assign(start, len, *owner);
  for (const auto& [first, kept] : newer) ranges_.assign(first, kept.end - first, kept.value);
}

// A heap grows in many small steps, which are kept as one range. Two allocators may take turns to move the break.
void PageOwners::extend_heap(const ledger::Event& event, const PageCaller& caller) {
  uint64_t start = event.address;
  if (const auto next = ranges().upper_bound(start); next != ranges().begin()) {
    const auto& [first, before] = *std::prev(next);
    if (before.value.use == Use::heap && before.end >= start) {
      if (before.end - start >= event.len) return;
      if (caller.is_libc ? before.value.caller.is_libc : before.value.caller.address == caller.address) start = first;
    }
  }
  ranges_.assign(start, event.address - start + event.len, {Use::heap, 0, event.seq, caller});
}

bool PageOwners::is_in_glibcs_heap(uint64_t address) const {
  const auto range = ranges_.first_ending_after(address);
  return range != ranges().end() && range->first <= address && range->second.value.caller.is_libc;
}

void PageOwners::apply(const PageChange& change, const PageCaller& caller) {
  const ledger::Event& event = change.event;
  if (event.kind == Kind::unmap) replace(event.address, event.old_len, event.seq, std::nullopt);
  if (event.kind == Kind::remap && (change.flags & MREMAP_DONTUNMAP) == 0) {
    replace(event.old_address, event.old_len, event.seq, std::nullopt);
  }
  // After a fork or an attach, the allocator opens up address space that the ledger has not seen it reserve.
  if (change.by_allocator && (opens(change) || (maps(event) && event.call == Call::brk))) {
    extend_heap(event, caller);
  } else if (maps(event)) {
    replace(event.address, event.len, event.seq, owner_of(change, caller));
  }
}

Span PageOwners::fill(const PageChange& change, const PageCaller& caller) {
  const ledger::Event& event = change.event;
  // glibc reserves twice the room for an arena and gives half back, where a thread's stack may then be mapped. So what
  // an allocator reserves is taken only when it opens it.
  const bool reserves = event.call == Call::mmap && change.protection == PROT_NONE;
  if (change.by_allocator ? !opens(change) && (!maps(event) || reserves) : !maps(event)) return {};
  Span hole{event.address, event.address + std::min(event.len, UINT64_MAX - event.address)};
  const auto next = ranges().upper_bound(hole.start);
  if (next != ranges().end()) hole.end = std::min(hole.end, next->first);
  if (next != ranges().begin()) hole.start = std::max(hole.start, std::prev(next)->second.end);
  if (hole.start >= hole.end) return {};
  ranges_.assign(hole.start, hole.size(), owner_of(change, caller));
  return hole;
}

void PageOwners::fill_holes(const OwnedSpan& owned) {
  for (uint64_t start = owned.span.start; start < owned.span.end;) {
    const auto next = ranges_.first_ending_after(start);
    const Span taken = next == ranges().end() ? Span{UINT64_MAX, UINT64_MAX} : Span{next->first, next->second.end};
    if (taken.start > start) ranges_.assign(start, std::min(taken.start, owned.span.end) - start, owned.owner);
    start = taken.end;
  }
}

void PageOwners::find_mappings(uint64_t start, uint64_t len, std::vector<OwnedSpan>& found) const {
  const uint64_t end = start + std::min(len, UINT64_MAX - start);
  for (auto range = ranges_.first_ending_after(start); range != ranges().end() && range->first < end; ++range) {
    if (range->second.value.use != Use::heap)
      found.push_back({{std::max(start, range->first), std::min(end, range->second.end)}, range->second.value});
  }
}

}  // namespace tinyprof::analyzer
