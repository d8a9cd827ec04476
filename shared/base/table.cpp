#include "shared/base/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cassert>

namespace tinyprof {

namespace {

// As fmt counts them when it pads: a character of several bytes is one column, or two if it is wide.
size_t columns_of(const std::string& cell) {
  const size_t padded_to = 2 * cell.size();
  return padded_to - (fmt::formatted_size("{:<{}}", cell, padded_to) - cell.size());
}

}  // namespace

Table::Table(std::string_view alignments) {
  for (const char alignment : alignments) columns_.push_back({static_cast<Column::Alignment>(alignment)});
}

std::vector<std::string> Table::lines() const {
  assert(std::ranges::all_of(rows_, [&](const auto& cells) { return cells.size() <= columns_.size(); }));
  std::vector<std::string> lines(rows_.size());
  for (size_t index = 0; index < columns_.size(); ++index) {
    auto [alignment, width, gap] = columns_[index];
    for (const auto& cells : rows_) width = std::max(width, index < cells.size() ? columns_of(cells[index]) : 0);
    for (size_t row = 0; row < rows_.size() && width != 0; ++row) {
      if (index >= rows_[row].size()) continue;
      const std::string& cell = rows_[row][index];
      lines[row].append(gap, ' ') +=
          alignment == Column::left ? fmt::format("{:<{}}", cell, width) : fmt::format("{:>{}}", cell, width);
    }
  }
  for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
  return lines;
}

}  // namespace tinyprof
