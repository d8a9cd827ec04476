// A table in a text report.
#pragma once

#include <string>
#include <vector>

#include "analyzer/render/output.h"
#include "shared/base/table.h"

namespace tinyprof::analyzer {

class StyledTable : private Table {
 public:
  using Table::Table;

  // Cells must be safe for a terminal.
  void add(std::vector<std::string> cells, Style style = Style::plain) {
    Table::add(std::move(cells));
    styles_.push_back(style);
  }
  void write(Output& out) const {
    for (size_t row = 0; const std::string& line : lines()) out.line(styles_[row++], "{}", line);
  }

 private:
  std::vector<Style> styles_;
};

}  // namespace tinyprof::analyzer
