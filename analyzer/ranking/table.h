// Lines up the columns of a text report.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analyzer/output/output.h"
#include "analyzer/ranking/ranking.h"

namespace tinyprof::analyzer {

class Table {
 public:
  // A `<` or a `>` for each column.
  explicit Table(std::string alignments) : alignments_(std::move(alignments)) {}

  // Cells must be safe for a terminal. A column with no text takes no room.
  void add(std::vector<std::string> cells) { rows_.push_back({std::move(cells), false}); }
  void add_faint(std::vector<std::string> cells) { rows_.push_back({std::move(cells), true}); }
  void write(Output& out) const;

 private:
  struct Line {
    std::vector<std::string> cells;
    bool faint;
  };
  std::string alignments_;
  std::vector<Line> rows_;
};

// function_text, cut to the width of a column.
std::string function_cell(const Place& place);
// "12%", or "<1%".
std::string share_cell(uint64_t part, uint64_t whole);
// "+12.5%", or "new" for growth from nothing.
std::string growth_cell(double before, double after);

}  // namespace tinyprof::analyzer
