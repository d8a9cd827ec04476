#include "analyzer/render/chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

constexpr size_t columns = 64;
constexpr int rows = 3;
constexpr int levels_in_row = 8;
constexpr std::array<std::string_view, levels_in_row + 1> blocks{" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};

using Levels = std::vector<int>;

Levels levels_of(std::span<const uint64_t> values, size_t width, uint64_t top) {
  Levels levels(width);
  for (size_t column = 0; column < width; ++column) {
    const size_t from = column * values.size() / width;
    const size_t to = std::max(from + 1, (column + 1) * values.size() / width);
    const auto highest = static_cast<double>(std::ranges::max(values.subspan(from, to - from)));
    levels[column] = static_cast<int>(std::ceil(highest / static_cast<double>(top) * rows * levels_in_row));
  }
  return levels;
}

std::string draw_panels(std::initializer_list<Levels> panels, uint64_t top) {
  std::string chart;
  for (int row = rows - 1; row >= 0; --row) {
    chart += fmt::format("{:>11}", row == rows - 1 ? format_bytes(top) : row == 0 ? "0" : "");
    for (const Levels& levels : panels) {
      chart += " │";
      for (const int level : levels) chart += blocks[std::clamp(level - row * levels_in_row, 0, levels_in_row)];
    }
    chart.erase(chart.find_last_not_of(' ') + 1) += '\n';
  }
  return chart;
}

}  // namespace

std::string draw_chart(std::span<const uint64_t> values, std::string_view first, std::string_view last) {
  const uint64_t top = values.empty() ? 0 : std::ranges::max(values);
  if (top == 0) return {};
  return draw_panels({levels_of(values, columns, top)}, top) +
         fmt::format("{:13}{}{:>{}}\n", "", first, last, columns - first.size());
}

std::string draw_sparkline(std::span<const uint64_t> values, size_t width) {
  std::string line;
  for (const int level : levels_of(values, width, std::max<uint64_t>(1, std::ranges::max(values))))
    line += blocks[(level + rows - 1) / rows];
  return line;
}

std::string draw_charts(const Series& left, const Series& right, std::string_view first, std::string_view last) {
  constexpr size_t width = columns / 2 - 1;
  if (left.values.empty() || right.values.empty()) return {};
  const uint64_t top = std::max(std::ranges::max(left.values), std::ranges::max(right.values));
  if (top == 0) return {};
  const auto axis = [&](const Series& series) {
    return fmt::format("{}{:^{}}{}", first, series.name, width - std::min(width, first.size() + last.size()), last);
  };
  return draw_panels({levels_of(left.values, width, top), levels_of(right.values, width, top)}, top) +
         fmt::format("{:13}{}  {}\n", "", axis(left), axis(right));
}

}  // namespace tinyprof::analyzer
