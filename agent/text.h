// Builds a string in a fixed buffer, cutting what does not fit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace tinyprof::agent {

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

inline bool ends_with(const char* text, const char* ending) {
  return strlen(text) >= strlen(ending) && equal(text + strlen(text) - strlen(ending), ending);
}

}  // namespace tinyprof::agent
