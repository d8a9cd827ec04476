// Tracks what each address range was mapped for (heap, stack or the program's own use), from a ledger's page
// operations.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analyzer/replay/consumer.h"
#include "shared/base/range_map.h"
#include "shared/freestanding/span.h"

namespace tinyprof::analyzer {

// The code that made a page operation.
struct PageCaller {
  StackIndex stack = 0;  // The operation's own, with the frames inside the allocator.
  uint64_t address = 0;  // Of the call of mmap, sbrk or the like. 0 if it is not known.
  bool is_libc = false;
};

struct PageOwner {
  enum class Use : uint8_t { heap, mapping, stack };
  Use use = Use::heap;
  StackIndex stack = 0;
  uint64_t seq = 0;  // Of the operation that mapped it.
  PageCaller caller = {};
};

struct OwnedSpan {
  Span span;
  PageOwner owner;
};

bool maps_stack(const PageChange& change);

class PageOwners {
 public:
  void apply(const PageChange& change, const PageCaller& caller = {});
  // Takes a new mapping only where there is none, and gives the span that it took, which may be empty.
  Span fill(const PageChange& change, const PageCaller& caller = {});

  // Gives the holes of this span to the owner.
  void fill_holes(const OwnedSpan& owned);
  // Appends the stacks and mappings in these pages.
  void find_mappings(uint64_t start, uint64_t len, std::vector<OwnedSpan>& found) const;

  [[nodiscard]] const auto& ranges() const { return ranges_.ranges(); }
  [[nodiscard]] bool is_in_glibcs_heap(uint64_t address) const;

 private:
  // With no owner, it unmaps. Ranges that were mapped after `seq` stay.
  void replace(uint64_t start, uint64_t len, uint64_t seq, const std::optional<PageOwner>& owner);
  void extend_heap(const ledger::Event& event, const PageCaller& caller);

  RangeMap<PageOwner> ranges_;
};

}  // namespace tinyprof::analyzer
