// Decodes the table by which CPython finds the line of an instruction. It has had three formats.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tinyprof::runner {

struct LineRange {
  uint32_t start;  // An offset in the instructions, in bytes. The range lasts until the next.
  uint32_t line;   // 0 for instructions that have none.
  bool operator==(const LineRange&) const = default;
};

// At least one range, by start, and the first at 0. The table may be any bytes.
std::vector<LineRange> decode_line_table(std::string_view table, int32_t first_line, uint32_t minor_version);

}  // namespace tinyprof::runner
