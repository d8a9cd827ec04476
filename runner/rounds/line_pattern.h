// The pattern of --ready-line: a regular expression in RE2's syntax. Colours in the line are ignored.
#pragma once

#include <re2/re2.h>

#include <string>
#include <string_view>

namespace tinyprof::runner {

class LinePattern {
 public:
  // Throws Error.
  explicit LinePattern(const std::string& pattern);

  // `$` matches only at the end of a whole line.
  [[nodiscard]] bool matches(std::string_view line, bool whole) const;

 private:
  RE2 compiled_;
};

}  // namespace tinyprof::runner
