// Ranges of addresses that do not overlap, each with a value, as the kernel keeps mappings.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>

namespace tinyprof {

template <class Value>
class RangeMap {
 public:
  struct Range {
    uint64_t end;
    Value value;
  };

  // Replaces whatever was there. Returns how many of the bytes were in the map before.
  uint64_t assign(uint64_t start, uint64_t len, const Value& value) {
    const uint64_t replaced = erase(start, len);
    if (end_of(start, len) != start) ranges_.emplace(start, Range{end_of(start, len), value});
    return replaced;
  }

  // Cuts the ranges that reach over either end. Returns how many bytes went, and tells `gone` of each piece.
  using Gone = std::function<void(const Value&, uint64_t bytes)>;
  uint64_t erase(uint64_t start, uint64_t len, const Gone& gone = {}) {
    const uint64_t end = end_of(start, len);
    split_at(start);
    split_at(end);
    uint64_t erased = 0;
    for (auto range = ranges_.lower_bound(start); range != ranges_.end() && range->first < end;) {
      erased += range->second.end - range->first;
      if (gone) gone(range->second.value, range->second.end - range->first);
      range = ranges_.erase(range);
    }
    return erased;
  }

  // By their starts.
  [[nodiscard]] const std::map<uint64_t, Range>& ranges() const { return ranges_; }

  [[nodiscard]] auto first_ending_after(uint64_t address) const {
    const auto next = ranges_.upper_bound(address);
    return next != ranges_.begin() && std::prev(next)->second.end > address ? std::prev(next) : next;
  }

 private:
  static uint64_t end_of(uint64_t start, uint64_t len) { return start + std::min(len, UINT64_MAX - start); }

  void split_at(uint64_t address) {
    const auto next = ranges_.lower_bound(address);
    if (next == ranges_.begin() || std::prev(next)->second.end <= address) return;
    Range& before = std::prev(next)->second;
    ranges_.emplace_hint(next, address, before);
    before.end = address;
  }

  std::map<uint64_t, Range> ranges_;
};

}  // namespace tinyprof
