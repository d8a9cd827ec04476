// A range of addresses.
#pragma once

#include <cstdint>

namespace tinyprof {

struct Span {
  uint64_t start = 0;
  uint64_t end = 0;  // The first address after it.

  [[nodiscard]] constexpr uint64_t size() const { return end - start; }
  [[nodiscard]] constexpr bool contains(uint64_t address) const { return address >= start && address < end; }
  bool operator==(const Span&) const = default;
};

}  // namespace tinyprof
