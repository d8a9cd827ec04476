// Reads little-endian values from the content of a section. Past the end it gives zeros.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

namespace tinyprof::symbols {

class SectionReader {
 public:
  explicit SectionReader(std::span<char> bytes) : rest_(bytes) {}

  [[nodiscard]] bool at_end() const { return rest_.empty(); }

  std::span<char> take(uint64_t size) {
    const std::span<char> taken = rest_.first(std::min<uint64_t>(size, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }

  uint64_t fixed(size_t size) {
    uint64_t value = 0;
    std::ranges::copy(take(size), reinterpret_cast<char*>(&value));
    return value;
  }

  uint8_t byte() { return at_end() ? 0 : take(1)[0]; }

  uint64_t leb128() {
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
      const uint8_t next = byte();
      if (shift < 64) value |= uint64_t{next & 0x7fU} << shift;
      if (next < 0x80) return value;
    }
  }

  // Up to a NUL, which is passed over.
  std::string_view string() {
    const std::span<char> text = take(std::ranges::find(rest_, '\0') - rest_.begin());
    take(1);
    return {text.data(), text.size()};
  }

 private:
  std::span<char> rest_;
};

}  // namespace tinyprof::symbols
