// A MOMENT as the user types it, and which of an image's snapshots or scans a report is about.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "analyzer/replay/window.h"

namespace tinyprof::analyzer {

// "14:05", "14:05:30.25", "2027-03-01T14:05" or "2027-03-01 14:05:30+01:00".
struct ClockTime {
  int64_t seconds = 0;  // As if it were UTC: since 1970 or, with no date, since midnight.
  uint64_t fraction_ns = 0;
  bool has_date = false;
  std::optional<int64_t> utc_offset = {};  // In seconds. None: local time.

  static std::optional<ClockTime> parse(std::string_view text);
};

struct At {
  enum class Which : uint8_t {
    peak,    // The first snapshot to come near the highest RSS, or the scan nearest to the heap's peak.
    exit,    // The last.
    time,    // The nearest to `time_ns`.
    mark,    // At the first use of `name`, in the window if it has one.
    widest,  // Where RSS exceeds the live heap by most.
    // MomentResolver turns these two into `time` before any replay. `name` is what was typed.
    before_end,  // By `time_ns`.
    clock,
  };

  Which which = Which::peak;
  uint64_t time_ns = 0;
  std::string name = {};
  ClockTime clock = {};

  static At peak() { return {Which::peak}; }
  static At exit() { return {Which::exit}; }
  static At widest() { return {Which::widest}; }
  // Text that has none of the other forms, and whatever follows `mark:`, is a mark's name.
  static At parse(std::string_view text);

  // As a bound of a window, if it is a time or a mark.
  [[nodiscard]] std::optional<Moment> bound() const;
};

}  // namespace tinyprof::analyzer
