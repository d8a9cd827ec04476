// Which of an image's snapshots or scans a report is about.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "analyzer/replay/window.h"

namespace tinyprof::analyzer {

struct At {
  enum class Which : uint8_t {
    peak,    // The first snapshot to come near the highest RSS, or the scan nearest to the heap's peak.
    exit,    // The last.
    time,    // The nearest to `time_ns`.
    mark,    // At the first use of `name`, in the window if it has one.
    widest,  // Where RSS exceeds the live heap by most.
  };

  Which which = Which::peak;
  uint64_t time_ns = 0;
  std::string name = {};

  static At peak() { return {Which::peak}; }
  static At exit() { return {Which::exit}; }
  static At widest() { return {Which::widest}; }
  // The value of --at.
  static At parse(std::string_view text);
};

inline At At::parse(std::string_view text) {
  if (text == "peak") return peak();
  if (text == "exit") return exit();
  const Moment moment = parse_moment(text);
  if (const auto* name = std::get_if<std::string>(&moment)) return {.which = Which::mark, .name = *name};
  return {.which = Which::time, .time_ns = std::get<uint64_t>(moment)};
}

}  // namespace tinyprof::analyzer
