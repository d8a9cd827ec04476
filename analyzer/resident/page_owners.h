// Tracks what each address range was mapped for (heap, stack or the program's own use), from a ledger's page
// operations.
#pragma once

#include <cstdint>
#include <optional>

#include "analyzer/replay/consumer.h"
#include "shared/base/range_map.h"

namespace tinyprof::analyzer {

struct PageOwner {
  enum class Use : uint8_t { heap, mapping, stack };
  Use use = Use::heap;
  StackIndex stack = 0;
  uint64_t seq = 0;  // Of the operation that mapped it.
};

bool maps_stack(const PageChange& change);

class PageOwners {
 public:
  void apply(const PageChange& change);
  // Takes a new mapping only where there is none, and gives the span that it took, which may be empty.
  Span fill(const PageChange& change);

  [[nodiscard]] const auto& ranges() const { return ranges_.ranges(); }

 private:
  // With no owner, it unmaps. Ranges that were mapped after `seq` stay.
  void replace(uint64_t start, uint64_t len, uint64_t seq, const std::optional<PageOwner>& owner);
  void extend_heap(const ledger::Event& event);

  RangeMap<PageOwner> ranges_;
};

}  // namespace tinyprof::analyzer
