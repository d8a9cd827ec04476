// The part of a ledger that a report is about.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tinyprof::analyzer {

// Nanoseconds since the run began, or the name of a mark.
using Moment = std::variant<uint64_t, std::string>;

// Its time or its mark's name. Null if it is the other, or none.
template <class Part>
const Part* part_of(const std::optional<Moment>& moment) {
  return moment ? std::get_if<Part>(&*moment) : nullptr;
}

// Text that reads as a duration is a time; any other, and whatever follows `mark:`, is a mark's name.
Moment parse_moment(std::string_view text);

struct SizeRange {
  uint64_t least = 0;
  uint64_t most = UINT64_MAX;

  // "MIN..MAX", where either end may be left out. Throws Error.
  static SizeRange parse(std::string_view text);
};

// Every bound is inclusive, and an event must be within all of them.
struct Window {
  std::optional<std::string> scope;  // With everything below it.
  std::optional<uint64_t> first_seq;
  std::optional<uint64_t> last_seq;
  std::optional<Moment> since;
  std::optional<Moment> until;
  std::optional<SizeRange> block_size;       // Of blocks, and of the program's own mappings.
  std::vector<std::string> thread_patterns;  // Of the name of the thread that makes the call; any one will do.
  std::optional<std::string> pool;  // The blocks of the annotated allocators of this name then stand for the heap.

  [[nodiscard]] bool whole() const {
    return !scope && !first_seq && !last_seq && !since && !until && !block_size && thread_patterns.empty() && !pool;
  }
  [[nodiscard]] bool has_start() const { return since || first_seq; }
  // RSS is of whole processes, so it cannot be set beside such a window's figures.
  [[nodiscard]] bool excludes_rss() const { return !thread_patterns.empty() || pool; }
  // Whether a pattern matches this name of a thread. None matches one that is unknown.
  [[nodiscard]] bool picks_thread(const std::optional<std::string>& name) const;
  // Throws InvalidScopeWindow, InvalidSequenceWindow or InvalidTimeWindow.
  void validate() const;
  // In words, safe for a terminal: "scope root/load, since mark warm".
  [[nodiscard]] std::string describe() const;
};

bool thread_matches(std::string_view pattern, std::string_view name);
bool scope_contains(std::string_view outer, std::string_view inner);

}  // namespace tinyprof::analyzer
