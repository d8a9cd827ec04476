// The names of generated code, from the perf-PID.map that a runtime writes: lines of "START SIZE name", in hex.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shared/freestanding/span.h"
#include "shared/ledger/model/notes.h"

namespace tinyprof::symbols {

class PerfMap {
 public:
  // The next bytes of the file, cut anywhere. A later line replaces earlier ones where they overlap, and a line of
  // another shape is skipped.
  void append(std::string_view bytes);
  // The file has ended, so a last line needs no line end.
  void finish() { append("\n"); }

  [[nodiscard]] const std::string* name_at(uint64_t address) const;
  // The code of the lines since the last call.
  std::vector<Span> take_added() { return std::exchange(added_, {}); }

 private:
  struct Code {
    uint64_t end;
    std::string name;
  };

  void add_line(std::string_view line);
  void split_at(uint64_t address);

  std::map<uint64_t, Code> code_;  // By start. No two overlap.
  std::string open_line_;
  std::vector<Span> added_;
};

// Splits a name of V8's, HotSpot's or CPython's into function, file and line. Any other is the function as it stands.
// The versions of one function that a JIT's tiers make give equal frames.
ledger::SourceFrame frame_of_perf_name(std::string_view name);

}  // namespace tinyprof::symbols
