#include "analyzer/render/cells.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "shared/base/text.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {

std::string clipped(std::string text, size_t width) {
  constexpr std::string_view mark = "...";
  if (text.size() <= width) return text;
  return text.erase(utf8_prefix(text, width - mark.size()).size()).append(mark);
}

std::string clipped_name(const std::string& name, size_t width) {
  constexpr size_t least_head = 9;  // With the mark.
  if (name.size() <= width) return name;
  const size_t scope = name.rfind("::", name.rfind('('));
  const size_t last_part = name.size() - (scope == std::string::npos ? 0 : scope);
  size_t tail = name.size() - (last_part > width - least_head ? width / 2 : std::max(last_part, width / 2));
  while (tail < name.size() && (static_cast<unsigned char>(name[tail]) & 0xc0) == 0x80) ++tail;
  return clipped(name, width - (name.size() - tail)) + name.substr(tail);
}

std::string rate_text(double bytes_per_second) {
  const double rate = std::min(std::abs(bytes_per_second), 0x1p63);
  const auto [seconds, unit] = rate >= 1024        ? std::pair(1, "s")
                               : rate * 60 >= 1024 ? std::pair(60, "min")
                                                   : std::pair(3600, "h");
  return fmt::format("{}/{}", format_bytes(static_cast<uint64_t>(rate * seconds)), unit);
}

double percent_of(uint64_t part, uint64_t whole) {
  return whole == 0 ? 0 : 100 * static_cast<double>(part) / static_cast<double>(whole);
}

std::string share_cell(uint64_t part, uint64_t whole) {
  const double percent = percent_of(part, whole);
  return part != 0 && percent < 1 ? "<1%" : fmt::format("{:.0f}%", percent);
}

std::string growth_cell(double before, double after) {
  if (before == after) return "";
  return before == 0 ? "new" : fmt::format("{:+.1f}%", 100 * (after - before) / before);
}

}  // namespace tinyprof::analyzer
