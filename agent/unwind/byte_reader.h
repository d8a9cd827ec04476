// Reads DWARF's encodings of numbers and pointers.
#pragma once

#include <cstdint>

namespace tinyprof::agent {

class ByteReader {
 public:
  explicit ByteReader(const uint8_t* at) : at_(at) {}

  [[nodiscard]] const uint8_t* at() const { return at_; }
  void skip(int64_t bytes) { at_ += bytes; }

  template <class Value>
  Value fixed() {
    Value value;
    __builtin_memcpy(&value, at_, sizeof value);
    at_ += sizeof value;
    return value;
  }

  uint64_t unsigned_leb() {
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
      const uint8_t byte = *at_++;
      value |= uint64_t{byte & 0x7fU} << (shift & 63);
      if ((byte & 0x80) == 0) return value;
    }
  }

  int64_t signed_leb() {
    const uint8_t* start = at_;
    const uint64_t value = unsigned_leb();
    const int64_t unused = 64 - 7 * (at_ - start);
    return unused <= 0 ? static_cast<int64_t>(value) : static_cast<int64_t>(value << unused) >> unused;
  }

  // A pointer in one of the DW_EH_PE encodings: absolute, or relative to its own place.
  uint64_t pointer(uint8_t encoding) {
    const uint64_t base = (encoding & 0x70) == 0x10 ? reinterpret_cast<uint64_t>(at_) : 0;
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
  const uint8_t* at_;
};

}  // namespace tinyprof::agent
