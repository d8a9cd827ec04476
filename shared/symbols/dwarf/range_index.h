// Finds the innermost of a set of address ranges that holds an address.
#pragma once

#include <algorithm>
#include <cstdint>
#include <tuple>
#include <vector>

#include "shared/freestanding/span.h"
#include "shared/symbols/dwarf/dropped_code.h"

namespace tinyprof::symbols {

class RangeIndex {
 public:
  static constexpr uint32_t none = UINT32_MAX;

  // An empty range is left out, and so is one that begins where linkers put the code that they have dropped.
  void add(uint64_t low, uint64_t high, uint32_t value) {
    if (is_tombstone(low) || high <= low) return;
    if (!ranges_.empty() && ranges_.back().value == value && ranges_.back().high == low) {
      ranges_.back().high = high;
    } else {
      ranges_.push_back({low, high, value, none});
    }
  }

  // Call after the last add. Of two equal ranges, the one with the greater value is the inner one.
  void sort() {
    std::ranges::sort(ranges_, [](const Range& a, const Range& b) {
      return a.low != b.low ? a.low < b.low : std::tie(b.high, a.value) < std::tie(a.high, b.value);
    });
    for (uint32_t i = 1; i < ranges_.size(); ++i) ranges_[i].outer = holder(i - 1, ranges_[i].low);
  }

  [[nodiscard]] uint32_t find(uint64_t address) const {
    const uint32_t index = innermost(address);
    return index == none ? none : ranges_[index].value;
  }

  // The innermost of the ranges that hold the address for which accept(range, value) is true.
  template <class Accept>
  [[nodiscard]] uint32_t find_if(uint64_t address, const Accept& accept) const {
    for (uint32_t i = innermost(address); i != none; i = holder(ranges_[i].outer, address)) {
      if (accept(Span{ranges_[i].low, ranges_[i].high}, ranges_[i].value)) return ranges_[i].value;
    }
    return none;
  }

  // The values of the innermost range and of all that equal it.
  [[nodiscard]] std::vector<uint32_t> find_all(uint64_t address) const {
    std::vector<uint32_t> values;
    const uint32_t last = innermost(address);
    for (uint32_t i = last; i != none && ranges_[i].low == ranges_[last].low && ranges_[i].high == ranges_[last].high;
         --i) {
      values.push_back(ranges_[i].value);
    }
    return values;
  }

 private:
  struct Range {
    uint64_t low;
    uint64_t high;
    uint32_t value;
    uint32_t outer;  // The nearest earlier range that holds `low`.
  };

  [[nodiscard]] uint32_t innermost(uint64_t address) const {
    const auto after = std::ranges::upper_bound(ranges_, address, {}, &Range::low);
    return after == ranges_.begin() ? none : holder(static_cast<uint32_t>(after - ranges_.begin() - 1), address);
  }

  [[nodiscard]] uint32_t holder(uint32_t index, uint64_t address) const {
    while (index != none && ranges_[index].high <= address) index = ranges_[index].outer;
    return index;
  }

  std::vector<Range> ranges_;
};

}  // namespace tinyprof::symbols
