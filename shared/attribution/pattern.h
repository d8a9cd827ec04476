// The patterns of --alloc-fn, --match and suppression files, which are LeakSanitizer's.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>

namespace tinyprof {

// The whole text, with `*` for any characters.
bool matches_whole(std::string_view pattern, std::string_view text);

inline bool matches_any(std::initializer_list<std::string_view> patterns, std::string_view text) {
  return std::ranges::any_of(patterns, [&](std::string_view pattern) { return matches_whole(pattern, text); });
}

// Anywhere in a text that is not empty, unless a leading `^` or a trailing `$` ties the pattern to an end.
bool matches_part(std::string_view pattern, std::string_view text);

}  // namespace tinyprof
