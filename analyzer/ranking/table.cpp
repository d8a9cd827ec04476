#include "analyzer/ranking/table.h"

#include <algorithm>

#include "analyzer/figures/image_summary.h"
#include "shared/support/units.h"

namespace tinyprof::analyzer {

void Table::write(Output& out) const {
  std::vector<size_t> widths(alignments_.size());
  for (const Line& row : rows_) {
    for (size_t i = 0; i < row.cells.size(); ++i) widths[i] = std::max(widths[i], row.cells[i].size());
  }
  for (const Line& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.cells.size(); ++i) {
      if (widths[i] == 0) continue;
      line += alignments_[i] == '<' ? fmt::format("  {:<{}}", row.cells[i], widths[i])
                                    : fmt::format("  {:>{}}", row.cells[i], widths[i]);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    out.print("{}\n", row.faint ? out.styled(Style::faint, line) : line);
  }
}

std::string function_cell(const Place& place) {
  constexpr size_t width = 64;
  return clipped_name(function_text(place), width);
}

std::string share_cell(uint64_t part, uint64_t whole) {
  const double percent = whole == 0 ? 0 : 100 * static_cast<double>(part) / static_cast<double>(whole);
  return part != 0 && percent < 1 ? "<1%" : fmt::format("{:.0f}%", percent);
}

std::string growth_cell(double before, double after) {
  if (before == after) return "";
  return before == 0 ? "new" : fmt::format("{:+.1f}%", 100 * (after - before) / before);
}

}  // namespace tinyprof::analyzer
