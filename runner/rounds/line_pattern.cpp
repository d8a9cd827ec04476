#include "runner/rounds/line_pattern.h"

#include "shared/base/error.h"

namespace tinyprof::runner {
namespace {

RE2::Options for_bytes() {
  RE2::Options options(RE2::Latin1);
  options.set_log_errors(false);
  return options;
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

LinePattern::LinePattern(const std::string& pattern) : compiled_(pattern, for_bytes()) {
  // RE2 would take grep's marks for the ends of a word for the plain characters, and the program would never seem
  // ready.
  const bool has_word_marks = RE2::PartialMatch(pattern, R"((^|[^\\])\\[<>])");
  if (compiled_.ok() && !has_word_marks) return;
  const std::string cause = has_word_marks ? R"(write \b in place of \< and \>)" : compiled_.error();
  throw Error("InvalidPattern", "'" + pattern + "' is no regular expression of RE2: " + cause, "--ready-line");
}

bool LinePattern::matches(std::string_view line, bool whole) const {
  std::string text = without_colours(line);
  std::erase(text, '\0');
  const size_t end = text.size();
  if (!whole) text += ' ';  // Outside the searched part, but `$` sees that the line goes on.
  return compiled_.Match(text, 0, end, RE2::UNANCHORED, nullptr, 0);
}

}  // namespace tinyprof::runner
