#include "runner/python/line_table.h"

namespace tinyprof::runner {
namespace {

class RangeList {
 public:
  // The next `bytes` of instructions are on this line.
  void add(uint32_t bytes, int64_t line) {
    const uint32_t shown = line > 0 && line <= INT32_MAX ? static_cast<uint32_t>(line) : 0;
    if (bytes == 0 || bytes > UINT32_MAX - end_) return;
    if (ranges_.empty() || ranges_.back().line != shown) ranges_.push_back({end_, shown});
    end_ += bytes;
  }
  std::vector<LineRange> take() { return ranges_.empty() ? std::vector<LineRange>{{0, 0}} : std::move(ranges_); }

 private:
  std::vector<LineRange> ranges_;
  uint32_t end_ = 0;
};

// 3.9's co_lnotab: pairs of the bytes that stay on the line, and the step to the next line.
void decode_lnotab(std::string_view table, int64_t line, RangeList& ranges) {
  for (; table.size() >= 2; table.remove_prefix(2)) {
    ranges.add(static_cast<uint8_t>(table[0]), line);
    line += static_cast<int8_t>(table[1]);
  }
  ranges.add(1, line);
}

// 3.10's co_linetable: pairs of a number of bytes, and the step to their own line.
void decode_pairs(std::string_view table, int64_t line, RangeList& ranges) {
  for (; table.size() >= 2; table.remove_prefix(2)) {
    const bool has_line = static_cast<int8_t>(table[1]) != INT8_MIN;
    if (has_line) line += static_cast<int8_t>(table[1]);
    ranges.add(static_cast<uint8_t>(table[0]), has_line ? line : 0);
  }
}

// Groups of 6 bits, the lowest first, each with bit 6 set if another follows. The lowest bit of all is the sign.
int64_t signed_varint(std::string_view bytes) {
  int64_t value = 0;
  for (unsigned index = 0; index < bytes.size() && index < 6; ++index) {
    value |= int64_t{bytes[index] & 63} << (6 * index);
    if ((bytes[index] & 64) == 0) break;
  }
  return (value & 1) != 0 ? -(value >> 1) : value >> 1;
}

// From 3.11 on. Only the first byte of an entry has bit 7 set. Its bits 3 to 6 are a form, and the rest count the
// instructions, less 1. The bytes that follow are mostly columns.
void decode_locations(std::string_view table, int64_t line, RangeList& ranges) {
  constexpr unsigned one_line = 10;    // With the next two: a step of 0, 1 or 2 lines. The forms below have none.
  constexpr unsigned no_columns = 13;  // With the next: the step follows.
  constexpr unsigned no_location = 15;
  for (size_t at = 0; at < table.size(); ++at) {
    const auto first = static_cast<uint8_t>(table[at]);
    if (first < 0x80) continue;
    const unsigned form = first >> 3 & 15;
    if (form >= one_line && form < no_columns) line += form - one_line;
    if (form >= no_columns && form < no_location) line += signed_varint(table.substr(at + 1));
    ranges.add(2 * ((first & 7U) + 1), form == no_location ? 0 : line);
  }
}

}  // namespace

std::vector<LineRange> decode_line_table(std::string_view table, int32_t first_line, uint32_t minor_version) {
  RangeList ranges;
  (minor_version <= 9    ? decode_lnotab
   : minor_version == 10 ? decode_pairs
                         : decode_locations)(table, first_line, ranges);
  return ranges.take();
}

}  // namespace tinyprof::runner
