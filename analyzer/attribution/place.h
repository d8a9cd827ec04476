// What a cost is charged to: a line, a function, a module or a thread.
#pragma once

#include <cstdint>
#include <string>

#include "analyzer/attribution/site_finder.h"
#include "analyzer/render/rows.h"

namespace tinyprof::analyzer {

// The text is the program's: escape it for where it goes.
struct Place {
  std::string function;  // `module+0xoffset` unless `named`. Empty for a whole module or thread.
  std::string file;
  uint32_t line = 0;  // Of a whole function, the line of its costliest stack.
  std::string module;
  std::string build_id;
  bool named = false;
  int32_t pid = 0;  // These two are set only for a thread.
  uint32_t thread = 0;
};

Place place_at(const ReplayResult& ledger, FramePosition position);

// Both are short, and safe for a terminal.
std::string function_text(const Place& place);
std::string location_text(const Place& place);
// function_text, cut to the width of a column.
std::string function_cell(const Place& place, size_t width = 64);

// The keys function, file, line and module, with nothing shortened.
void add_place(Row& row, const Place& place);

// A short value for --match that finds it.
std::string pattern_for(const Place& place);

}  // namespace tinyprof::analyzer
