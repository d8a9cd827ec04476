// Takes the text of a /proc file apart without copying it.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <string_view>

namespace tinyprof::proc {

inline void skip_blanks(std::string_view& text) {
  while (!text.empty() && (text.front() == ' ' || text.front() == '\t')) text.remove_prefix(1);
}

// What comes before `separator`. That and the separator leave `text`.
inline std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), taken.size() + 1));
  return taken;
}

inline std::string_view take_word(std::string_view& text) {
  skip_blanks(text);
  return take_until(text, ' ');
}

// The number that `text` starts with, or 0.
inline uint64_t number(std::string_view text, int base = 10) {
  skip_blanks(text);
  uint64_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value, base);
  return value;
}

}  // namespace tinyprof::proc
