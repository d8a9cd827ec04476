#include "analyzer/output/chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "shared/support/units.h"

namespace tinyprof::analyzer {
namespace {

constexpr size_t columns = 64;
constexpr int rows = 3;
constexpr int levels_in_row = 8;
constexpr std::array<std::string_view, levels_in_row + 1> blocks{" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};

}  // namespace

std::string draw_chart(std::span<const uint64_t> values, std::string_view first, std::string_view last) {
  const uint64_t top = values.empty() ? 0 : std::ranges::max(values);
  if (top == 0) return {};
  std::array<int, columns> levels{};
  for (size_t column = 0; column < columns; ++column) {
    const size_t from = column * values.size() / columns;
    const size_t to = std::max(from + 1, (column + 1) * values.size() / columns);
    const auto highest = static_cast<double>(std::ranges::max(values.subspan(from, to - from)));
    levels[column] = static_cast<int>(std::ceil(highest / static_cast<double>(top) * rows * levels_in_row));
  }

  std::string chart;
  for (int row = rows - 1; row >= 0; --row) {
    chart += fmt::format("{:>11} │", row == rows - 1 ? format_bytes(top) : row == 0 ? "0" : "");
    for (const int level : levels) chart += blocks[std::clamp(level - row * levels_in_row, 0, levels_in_row)];
    chart.erase(chart.find_last_not_of(' ') + 1) += '\n';
  }
  return chart + fmt::format("{:13}{}{:>{}}\n", "", first, last, columns - first.size());
}

}  // namespace tinyprof::analyzer
