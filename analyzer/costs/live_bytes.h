// Counts of what is live, and of what was live at a peak.
#pragma once

#include <algorithm>
#include <cassert>
#include <cstdint>
#include <utility>

namespace tinyprof::analyzer {

// Bytes that are live now, and the most that have been.
template <class Bytes = uint64_t>
struct LiveBytes {
  Bytes now = 0;
  Bytes peak = 0;

  // True at a new peak.
  bool add(Bytes bytes) {
    now += bytes;
    return std::exchange(peak, std::max(peak, now)) < now;
  }
  void remove(Bytes bytes) {
    assert(bytes <= now);
    now -= bytes;
  }
};

// A value now, and as it was at the heap's peak. Copying every such value at each new peak would be slow, so each
// saves itself when it first changes after one. `peak` is any number that is different for each new peak.
template <class Value>
struct WithPeak {
  Value now;
  uint64_t saved_for = 0;
  Value at_peak;

  // Call it before each change of `now`, and before reading `at_peak`.
  WithPeak& saved(uint64_t peak) {
    if (saved_for == peak) return *this;
    saved_for = peak;
    at_peak = now;
    return *this;
  }
};

}  // namespace tinyprof::analyzer
