// Operations on lists of address spans that are sorted and do not overlap.
#pragma once

#include <algorithm>
#include <cassert>
#include <cstdint>
#include <span>
#include <vector>

#include "shared/freestanding/span.h"

namespace tinyprof {

// Joins `span` to the last one if they touch.
inline void append(std::vector<Span>& spans, Span span) {
  if (span.start >= span.end) return;
  assert(spans.empty() || spans.back().start <= span.start);
  if (spans.empty() || spans.back().end < span.start) return spans.push_back(span);
  spans.back().end = std::max(spans.back().end, span.end);
}

// From spans in any order.
inline std::vector<Span> united(std::vector<Span> spans) {
  std::ranges::sort(spans, {}, &Span::start);
  std::vector<Span> result;
  for (const Span span : spans) append(result, span);
  return result;
}

// Calls visit(Span) with each piece that lies in `bounds`.
template <class Visit>
void each_within(std::span<const Span> spans, Span bounds, Visit visit) {
  if (bounds.start >= bounds.end) return;
  auto span = std::ranges::upper_bound(spans, bounds.start, {}, &Span::end);
  for (; span != spans.end() && span->start < bounds.end; ++span) {
    visit(Span{std::max(span->start, bounds.start), std::min(span->end, bounds.end)});
  }
}

inline uint64_t bytes_within(std::span<const Span> spans, Span bounds) {
  uint64_t bytes = 0;
  each_within(spans, bounds, [&](Span piece) { bytes += piece.size(); });
  return bytes;
}

// Calls visit(Span) with each piece of `bounds` that lies in none of the spans.
template <class Visit>
void each_outside(std::span<const Span> spans, Span bounds, Visit visit) {
  uint64_t from = bounds.start;
  each_within(spans, bounds, [&](Span piece) {
    if (from < piece.start) visit(Span{from, piece.start});
    from = piece.end;
  });
  if (from < bounds.end) visit(Span{from, bounds.end});
}

inline bool contains(std::span<const Span> spans, uint64_t address) {
  return bytes_within(spans, {address, address + 1}) != 0;
}

}  // namespace tinyprof
