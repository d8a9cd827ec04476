// The pattern of --ready-line: as for `grep -E`, with \d for a digit. Colours in the line are ignored.
#pragma once

#include <regex.h>

#include <string>
#include <string_view>

namespace tinyprof::runner {

class LinePattern {
 public:
  // Throws Error.
  explicit LinePattern(const std::string& pattern);
  LinePattern(const LinePattern&) = delete;
  LinePattern& operator=(const LinePattern&) = delete;
  ~LinePattern() { regfree(&compiled_); }

  // `$` matches only at the end of a whole line.
  [[nodiscard]] bool matches(std::string_view line, bool whole) const;

 private:
  regex_t compiled_{};
};

}  // namespace tinyprof::runner
