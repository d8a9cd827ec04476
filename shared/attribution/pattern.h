// The patterns of --alloc-fn, --match and suppression files, which are LeakSanitizer's.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>

namespace tinyprof {

// The whole text, with `*` for any characters.
bool matches_whole(std::string_view pattern, std::string_view text);

template <class Patterns = std::initializer_list<std::string_view>>
bool matches_any(const Patterns& patterns, std::string_view text) {
  return std::ranges::any_of(patterns, [&](std::string_view pattern) { return matches_whole(pattern, text); });
}

// The last part of a path or of a qualified name.
inline std::string_view after_last(std::string_view text, char separator) {
  return text.substr(text.rfind(separator) + 1);
}

// Anywhere in a text that is not empty, unless a leading `^` or a trailing `$` ties the pattern to an end.
bool matches_part(std::string_view pattern, std::string_view text);

}  // namespace tinyprof
