#include "runner/rounds/line_pattern.h"

#include <array>

#include "shared/support/error.h"

namespace tinyprof::runner {
namespace {

// POSIX would take \d for the letter d, and the program would never seem ready.
std::string with_digit_classes(std::string_view pattern) {
  std::string posix;
  bool in_set = false;
  for (size_t at = 0; at < pattern.size(); ++at) {
    const std::string_view pair = pattern.substr(at, 2);
    if (pair == "\\d") {
      posix += in_set ? "0-9" : "[0-9]";
      ++at;
    } else if (pair[0] == '\\' && !in_set) {
      posix += pair;
      ++at;
    } else {
      in_set = pair[0] == '[' || (in_set && (pair[0] != ']' || pattern[at - 1] == ':'));
      posix += pair[0];
    }
  }
  return posix;
}

std::string without_colours(std::string_view line) {
  std::string text;
  for (size_t escape = 0; (escape = line.find("\x1b[")) != std::string_view::npos;) {
    text += line.substr(0, escape);
    const size_t last = line.find_first_not_of("0123456789;:?", escape + 2);
    line.remove_prefix(last == std::string_view::npos ? line.size() : last + 1);
  }
  return text += line;
}

}  // namespace

LinePattern::LinePattern(const std::string& pattern) {
  // glibc tries a pattern from every byte of the line, unless it is anchored. This way it takes one pass.
  const std::string posix = with_digit_classes(pattern);
  int error = regcomp(&compiled_, posix.c_str(), REG_EXTENDED | REG_NOSUB);
  if (error == 0 && posix.find(".*") != std::string::npos && posix.find('(') == std::string::npos) {
    regfree(&compiled_);
    error = regcomp(&compiled_, ("^.*(" + posix + ")").c_str(), REG_EXTENDED | REG_NOSUB);
  }
  if (error == 0) return;
  std::array<char, 200> cause{};
  regerror(error, &compiled_, cause.data(), cause.size());
  throw Error("InvalidPattern", "'" + pattern + "' is no pattern of grep -E: " + cause.data(), "--ready-line");
}

bool LinePattern::matches(std::string_view line, bool whole) const {
  std::string text = without_colours(line);
  std::erase(text, '\0');
  return regexec(&compiled_, text.c_str(), 0, nullptr, whole ? 0 : REG_NOTEOL) == 0;
}

}  // namespace tinyprof::runner
