// Text for one cell of a table.
#pragma once

#include <cstdint>
#include <string>

namespace tinyprof::analyzer {

// Cuts text to `width` bytes, between characters, and marks the cut.
std::string clipped(std::string text, size_t width);
// The same for the name of a function, whose end tells most: it keeps what follows the last scope, or the offset.
std::string clipped_name(const std::string& name, size_t width);

// "5.0 MiB/s", or by the minute or the hour if it is slow. It has no sign.
std::string rate_text(double bytes_per_second);

double percent_of(uint64_t part, uint64_t whole);  // 0 if `whole` is.
// "12%", or "<1%".
std::string share_cell(uint64_t part, uint64_t whole);
// "+12.5%", or "new" for growth from nothing.
std::string growth_cell(double before, double after);
inline std::string growth_cell(uint64_t before, uint64_t after) {
  return growth_cell(static_cast<double>(before), static_cast<double>(after));
}

}  // namespace tinyprof::analyzer
