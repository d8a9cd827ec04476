// A column is a run of numbers or text of one sort, which zstd compresses apart from the others.
//
// A number takes n bytes, little-endian, and its n lowest bits say so:
//   xxxxxxx1    xxxxxx10 xxxxxxxx    ...    00000000 and eight bytes, above 2^56
// Unlike LEB128, this needs no loop, and so no branch that a processor could mispredict.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>

namespace tinyprof::ledger::packed {

static_assert(std::endian::native == std::endian::little);

inline constexpr size_t max_number_bytes = 9;

// A difference modulo 2^64, as a number that is small if the difference is small in either direction.
constexpr uint64_t zigzag(uint64_t difference) { return difference << 1 ^ -(difference >> 63); }
constexpr uint64_t unzigzag(uint64_t number) { return number >> 1 ^ -(number & 1); }

[[noreturn]] void throw_damaged(std::string_view cause);

class ColumnWriter {
 public:
  void reserve(size_t bytes) {
    if (static_cast<size_t>(end_ - next_) < bytes) grow(bytes);
  }

  // Needs max_number_bytes reserved.
  [[gnu::always_inline]] void put_reserved(uint64_t number) {
    if (number >> 21 != 0) [[unlikely]] {
      return put_large(number);
    }
    // Computed from the borrow of a subtraction, because compilers would turn comparisons into branches.
    const uint64_t extra_bytes = ((0x7F - number) >> 63) + ((0x3FFF - number) >> 63);
    char* const at = next_;
    const uint32_t word = static_cast<uint32_t>((2 * number + 1) << extra_bytes);
    std::memcpy(at, &word, sizeof word);
    next_ = at + extra_bytes + 1;
  }

  // The same, and faster if the number is nearly always below 128.
  [[gnu::always_inline]] void put_small_reserved(uint64_t number) {
    if (number >> 7 != 0) [[unlikely]] {
      return put_large(number);
    }
    *next_++ = static_cast<char>(2 * number + 1);
  }

  void put(uint64_t number) {
    reserve(max_number_bytes);
    put_reserved(number);
  }
  void put_bytes(std::string_view bytes);
  void put_text(std::string_view text);

  [[nodiscard]] std::string_view bytes() const { return {data_.get(), static_cast<size_t>(next_ - data_.get())}; }
  void clear() { next_ = data_.get(); }

 private:
  void put_large(uint64_t number);
  void grow(size_t bytes);

  char* next_ = nullptr;
  char* end_ = nullptr;
  std::unique_ptr<char[]> data_;
};

class ColumnReader {
 public:
  ColumnReader() = default;
  // The memory after `bytes` is readable: max_number_bytes, and as much again for each unchecked number in a row.
  explicit ColumnReader(std::string_view bytes) : next_(bytes.data()), end_(bytes.data() + bytes.size()) {}

  // The caller calls `check` before it trusts the number.
  [[gnu::always_inline]] uint64_t take_unchecked() {
    uint64_t word = 0;
    std::memcpy(&word, next_, sizeof word);
    if (static_cast<uint8_t>(word) == 0) [[unlikely]] {
      std::memcpy(&word, next_ + 1, sizeof word);
      next_ += max_number_bytes;
      return word;
    }
    const unsigned extra_bytes = std::countr_zero(word);
    next_ += extra_bytes + 1;
    return word << (56 - 8 * extra_bytes) >> (57 - 7 * extra_bytes);
  }

  // The same, and faster if the number is nearly always below 128.
  uint64_t take_small_unchecked() {
    const auto first = static_cast<uint8_t>(*next_);
    if ((first & 1) == 0) [[unlikely]] {
      return take_unchecked();
    }
    ++next_;
    return first >> 1;
  }

  void check() const {
    if (next_ > end_) throw_damaged("a column ends too soon");
  }

  uint64_t take() {
    const uint64_t number = take_unchecked();
    check();
    return number;
  }
  uint64_t take_below(uint64_t limit) {
    const uint64_t number = take();
    if (number >= limit) throw_damaged("a number is out of range");
    return number;
  }
  std::string_view take_bytes(uint64_t size);
  std::string_view take_text() { return take_bytes(take()); }

  [[nodiscard]] size_t left() const { return end_ - next_; }
  [[nodiscard]] bool at_end() const { return next_ >= end_; }

 private:
  const char* next_ = nullptr;
  const char* end_ = nullptr;
};

}  // namespace tinyprof::ledger::packed
