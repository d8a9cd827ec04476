// A small chart of bytes, drawn with block characters.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace tinyprof::analyzer {

// Whole lines. Each column shows the highest of its values; `first` and `last` label the two ends of the axis.
std::string draw_chart(std::span<const uint64_t> values, std::string_view first, std::string_view last);

// Part of one line, `width` columns wide, on a scale from 0 to its highest value.
std::string draw_sparkline(std::span<const uint64_t> values, size_t width);

struct Series {
  std::string_view name;
  std::span<const uint64_t> values;
};

// Two side by side, on one scale.
std::string draw_charts(const Series& left, const Series& right, std::string_view first, std::string_view last);

}  // namespace tinyprof::analyzer
