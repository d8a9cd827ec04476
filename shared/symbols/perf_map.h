// The names of generated code, from the perf-PID.map that a runtime writes: lines of "START SIZE name", in hex.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace tinyprof::symbols {

class PerfMap {
 public:
  // The next bytes of the file, cut anywhere. A later line replaces earlier ones where they overlap, and a line of
  // another shape is skipped.
  void append(std::string_view bytes);
  // The file has ended, so a last line needs no line end.
  void finish() { append("\n"); }

  [[nodiscard]] const std::string* name_at(uint64_t address) const;

 private:
  struct Code {
    uint64_t end;
    std::string name;
  };

  void add_line(std::string_view line);
  void split_at(uint64_t address);

  std::map<uint64_t, Code> code_;  // By start. No two overlap.
  std::string open_line_;
};

}  // namespace tinyprof::symbols
