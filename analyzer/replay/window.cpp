#include "analyzer/replay/window.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "shared/attribution/pattern.h"
#include "shared/base/error.h"
#include "shared/base/text.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

std::string in_words(const Moment& moment) {
  if (const auto* time = std::get_if<uint64_t>(&moment)) return format_duration(*time);
  return "mark " + std::get<std::string>(moment);
}

}  // namespace

Moment parse_moment(std::string_view text) {
  constexpr std::string_view mark_prefix = "mark:";
  if (text.starts_with(mark_prefix)) return std::string(text.substr(mark_prefix.size()));
  try {
    return static_cast<uint64_t>(parse_duration(text).count());
  } catch (const Error&) {
    return std::string(text);
  }
}

SizeRange SizeRange::parse(std::string_view text) {
  const size_t dots = text.find("..");
  const std::string_view least = trim(text.substr(0, dots));
  const std::string_view most = dots == std::string_view::npos ? "" : trim(text.substr(dots + 2));
  if (dots == std::string_view::npos || (least.empty() && most.empty())) {
    throw Error("InvalidArgument",
                fmt::format("--block-size takes a range such as 1K..64K, ..100 or 1M.., not \"{}\"", text));
  }
  const SizeRange range{least.empty() ? 0 : parse_size(least), most.empty() ? UINT64_MAX : parse_size(most)};
  if (range.least > range.most)
    throw Error("InvalidArgument", fmt::format("--block-size {} ends before it begins", text));
  return range;
}

void Window::validate() const {
  if (scope && (!scope_contains("root", *scope) || scope->ends_with('/'))) {
    throw Error("InvalidScopeWindow",
                fmt::format("\"{}\" is no scope path: write root or root/NAME/..., with no / at the end", *scope));
  }
  if (first_seq == 0U || last_seq == 0U) throw Error("InvalidSequenceWindow", "sequence numbers start at 1, not 0");
  if (first_seq && last_seq && *first_seq > *last_seq) {
    throw Error("InvalidSequenceWindow", fmt::format("--from-seq {} is after --to-seq {}", *first_seq, *last_seq));
  }
  const auto* from = part_of<uint64_t>(since);
  const auto* to = part_of<uint64_t>(until);
  if (from != nullptr && to != nullptr && *from > *to) {
    throw Error("InvalidTimeWindow", fmt::format("--since {} is after --until {}", in_words(*from), in_words(*to)));
  }
}

std::string Window::describe() const {
  std::vector<std::string> parts;
  if (pool) parts.push_back(fmt::format("the pool \"{}\"", *pool));
  if (scope) parts.push_back("scope " + *scope);
  if (first_seq) parts.push_back(fmt::format("from event {}", *first_seq));
  if (last_seq) parts.push_back(fmt::format("to event {}", *last_seq));
  if (since) parts.push_back("since " + in_words(*since));
  if (until) parts.push_back("until " + in_words(*until));
  if (block_size && block_size->least != 0) parts.push_back("blocks of at least " + format_bytes(block_size->least));
  if (block_size && block_size->most != UINT64_MAX)
    parts.push_back("blocks of at most " + format_bytes(block_size->most));
  if (!thread_patterns.empty())
    parts.push_back(fmt::format("threads whose name matches \"{}\"", fmt::join(thread_patterns, "\" or \"")));
  return terminal_safe(fmt::format("{}", fmt::join(parts, ", ")));
}

// A thread's name may be empty, unlike the other texts that patterns are for.
bool thread_matches(std::string_view pattern, std::string_view name) {
  return name.empty() ? pattern.find_first_not_of("^*$") == std::string_view::npos : matches_part(pattern, name);
}

bool Window::picks_thread(const std::optional<std::string>& name) const {
  return name && std::ranges::any_of(thread_patterns, [&](const auto& each) { return thread_matches(each, *name); });
}

bool scope_contains(std::string_view outer, std::string_view inner) {
  return inner.starts_with(outer) && (inner.size() == outer.size() || inner[outer.size()] == '/');
}

}  // namespace tinyprof::analyzer
