// C strings without libc, which may not be ready when the agent first runs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace tinyprof {

// Builds a string in a fixed buffer, cutting what does not fit.
class TextBuffer {
 public:
  TextBuffer(char* buffer, size_t size) : at_(buffer), last_(buffer + size - 1) { *at_ = '\0'; }
  template <size_t size>
  explicit TextBuffer(char (&buffer)[size]) : TextBuffer(buffer, size) {}

  TextBuffer& operator<<(char letter) {
    if (at_ != last_) *at_++ = letter;
    *at_ = '\0';
    return *this;
  }
  TextBuffer& operator<<(const char* text) {
    while (*text != '\0') *this << *text++;
    return *this;
  }
  TextBuffer& operator<<(uint64_t number) {
    uint64_t unit = 1;
    while (number / unit >= 10) unit *= 10;
    for (; unit != 0; unit /= 10) *this << static_cast<char>('0' + number / unit % 10);
    return *this;
  }

 private:
  char* at_;
  char* last_;
};

inline bool equal(const char* left, const char* right) {
  while (*left != '\0' && *left == *right) ++left, ++right;
  return *left == *right;
}

// What follows the prefix. Null if the text does not start with it.
inline const char* after_prefix(const char* text, const char* prefix) {
  for (; *prefix != '\0'; ++text, ++prefix) {
    if (*text != *prefix) return nullptr;
  }
  return text;
}

inline bool starts_with(const char* text, const char* prefix) { return after_prefix(text, prefix) != nullptr; }

inline bool ends_with(const char* text, const char* ending) {
  return strlen(text) >= strlen(ending) && equal(text + strlen(text) - strlen(ending), ending);
}

inline const char* base_name(const char* path) {
  const char* name = path;
  for (; *path != '\0'; ++path) {
    if (*path == '/') name = path + 1;
  }
  return name;
}

// Reads the digits at `text`, in base 10 or 16, and steps over them and the one character that follows.
inline uint64_t take_number(const char*& text, unsigned base = 10) {
  uint64_t number = 0;
  for (; (*text >= '0' && *text <= '9') || (base == 16 && *text >= 'a' && *text <= 'f'); ++text) {
    number = number * base + (*text <= '9' ? *text - '0' : *text - 'a' + 10);
  }
  if (*text != '\0') ++text;
  return number;
}

}  // namespace tinyprof
