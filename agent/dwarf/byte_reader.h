// Reads DWARF's encodings of numbers and pointers from a range of memory. Past its end, it gives zeros and fails.
#pragma once

#include <algorithm>
#include <cstdint>

#include "shared/freestanding/span.h"

namespace tinyprof::agent {

class ByteReader {
 public:
  // `at` need not lie within `bounds`.
  ByteReader(uint64_t at, Span bounds) : at_(at), end_(bounds.contains(at) ? bounds.end : at) {}

  // For a block that block() has returned, at the address where its length began.
  static ByteReader of_block(uint64_t address) { return ByteReader(address, {0, UINT64_MAX}).block(); }
  [[nodiscard]] uint64_t at() const { return at_; }
  [[nodiscard]] uint64_t left() const { return end_ - at_; }
  [[nodiscard]] bool failed() const { return failed_; }

  // Steps over the next bytes, and returns a reader of just those.
  ByteReader take(uint64_t bytes) {
    failed_ |= bytes > left();
    ByteReader part = *this;
    at_ = part.end_ = at_ + std::min(bytes, left());
    return part;
  }

  // The same for bytes that follow their length, as those of an expression do.
  ByteReader block() { return take(unsigned_leb()); }

  template <class Value>
  Value fixed() {
    Value value{};
    if (const ByteReader bytes = take(sizeof value); !failed_)
      __builtin_memcpy(&value, reinterpret_cast<const void*>(bytes.at_), sizeof value);
    return value;
  }

  uint64_t unsigned_leb() {
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
      const auto byte = fixed<uint8_t>();
      value |= uint64_t{byte & 0x7fU} << (shift & 63);
      if ((byte & 0x80) == 0) return value;
    }
  }

  int64_t signed_leb() {
    const uint64_t start = at_;
    const uint64_t value = unsigned_leb();
    const int64_t unused = 64 - 7 * static_cast<int64_t>(at_ - start);
    return unused <= 0 || failed_ ? static_cast<int64_t>(value) : static_cast<int64_t>(value << unused) >> unused;
  }

  // A pointer in one of the DW_EH_PE encodings: absolute, or relative to its own place.
  uint64_t pointer(uint8_t encoding) {
    const uint64_t base = (encoding & 0x70) == 0x10 ? at_ : 0;
    switch (encoding & 0x0f) {
      case 0x01: return base + unsigned_leb();
      case 0x02: return base + fixed<uint16_t>();
      case 0x03: return base + fixed<uint32_t>();
      case 0x09: return base + signed_leb();
      case 0x0a: return base + fixed<int16_t>();
      case 0x0b: return base + fixed<int32_t>();
      default: return base + fixed<uint64_t>();
    }
  }

 private:
  uint64_t at_;
  uint64_t end_;
  bool failed_ = false;
};

}  // namespace tinyprof::agent
