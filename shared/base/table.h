// Lines up the columns of a table for a terminal.
#pragma once

#include <string>
#include <vector>

namespace tinyprof {

class Table {
 public:
  struct Column {
    enum Alignment : char { left = '<', right = '>' } alignment;
    size_t least_width = 0;
    size_t gap = 2;  // The spaces before it.
  };

  explicit Table(std::vector<Column> columns) : columns_(std::move(columns)) {}
  // A `<` or a `>` for each column.
  explicit Table(std::string_view alignments);

  // Cells must be safe for a terminal. A row may have fewer than there are columns.
  void add(std::vector<std::string> cells) { rows_.push_back(std::move(cells)); }
  // One for each row, with no spaces at its end. A column with no text and no least width takes no room.
  [[nodiscard]] std::vector<std::string> lines() const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace tinyprof
