// The patterns of --alloc-fn, --match and suppression files, which are LeakSanitizer's.
#pragma once

#include <string_view>

namespace tinyprof {

// The whole text, with `*` for any characters.
bool matches_whole(std::string_view pattern, std::string_view text);

// Anywhere in a text that is not empty, unless a leading `^` or a trailing `$` ties the pattern to an end.
bool matches_part(std::string_view pattern, std::string_view text);

}  // namespace tinyprof
