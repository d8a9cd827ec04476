// What passes between the view and the terminal.
#pragma once

#include <cstdint>
#include <string>

namespace tinyprof::analyzer {

struct ScreenSize {
  size_t columns = 80;
  size_t lines = 24;
};

struct ScreenLine {
  enum class Look : uint8_t { plain, bold, faint, reverse };
  std::string text;  // Safe for a terminal. It is cut at the screen's edge.
  Look look = Look::plain;
};

enum class Key : uint8_t {
  other,  // Also a change of size.
  quit,
  up,
  down,
  page_up,
  page_down,
  enter,
  back,
  by_live,
  by_growth,
  by_calls,
  restart_growth,
  processes,
};

}  // namespace tinyprof::analyzer
