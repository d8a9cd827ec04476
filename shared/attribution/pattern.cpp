#include "shared/attribution/pattern.h"

namespace tinyprof {
namespace {

bool matches(std::string_view pattern, std::string_view text, bool at_start, bool at_end) {
  for (size_t star = 0; (star = pattern.find('*')) != std::string_view::npos; at_start = false) {
    const std::string_view piece = pattern.substr(0, star);
    const size_t at = !at_start ? text.find(piece) : text.starts_with(piece) ? 0 : std::string_view::npos;
    if (at == std::string_view::npos) return false;
    text.remove_prefix(at + piece.size());
    pattern.remove_prefix(star + 1);
  }
  if (at_start) return at_end ? text == pattern : text.starts_with(pattern);
  return at_end ? text.ends_with(pattern) : text.find(pattern) != std::string_view::npos;
}

}  // namespace

bool matches_whole(std::string_view pattern, std::string_view text) { return matches(pattern, text, true, true); }

bool matches_part(std::string_view pattern, std::string_view text) {
  const bool at_start = pattern.starts_with('^');
  if (at_start) pattern.remove_prefix(1);
  const bool at_end = pattern.ends_with('$');
  if (at_end) pattern.remove_suffix(1);
  return !text.empty() && matches(pattern, text, at_start, at_end);
}

}  // namespace tinyprof
