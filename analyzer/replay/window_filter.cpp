#include "analyzer/replay/window_filter.h"

#include <fmt/format.h>

#include <algorithm>

#include "shared/base/error.h"
#include "shared/base/spelling.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

Error unmatched(std::string_view flag, const Moment& moment, std::string_view where, const std::string& place) {
  if (const auto* name = std::get_if<std::string>(&moment)) {
    return {"UnknownMarkWindow",
            fmt::format("{} \"{}\" is neither a time with a unit, such as 1.5s, nor a mark {}", flag, *name, where),
            place};
  }
  return {"InvalidTimeWindow",
          fmt::format("{} {} is not in the recording, which ends earlier or holds no times", flag,
                      format_duration(std::get<uint64_t>(moment))),
          place};
}

Error unmatched_thread(const std::string& pattern, const std::set<std::string>& names, const std::string& place) {
  constexpr size_t max_listed = 20;
  constexpr size_t longest_name = 15;
  std::vector<std::string> listed;
  for (auto name = names.begin(); name != names.end() && listed.size() < max_listed; ++name)
    listed.push_back(fmt::format("\"{}\"", *name));
  std::string cause = fmt::format("no thread's name matches \"{}\"; ", pattern);
  cause += names.empty() ? "a seccomp filter kept all names from being read"
                         : fmt::format("the names are {}", fmt::join(listed, ", "));
  if (names.size() > listed.size()) cause += fmt::format(" and {} more", format_count(names.size() - listed.size()));
  if (pattern.size() > longest_name) cause += fmt::format(". Linux keeps only {} bytes of a name", longest_name);
  return {"UnknownThread", cause, place};
}

Error unmatched_pool(const std::string& pool, const std::set<std::string>& pools, const std::string& place) {
  constexpr size_t max_listed = 8;
  const std::vector<std::string> names(pools.begin(), pools.end());
  std::string cause = fmt::format("there is no pool \"{}\"; ", pool);
  if (names.empty()) {
    cause += "the recording has none. tinyprof-run --pool records one, as do the annotations of tinyprof.h";
  } else if (names.size() <= max_listed) {
    cause += fmt::format("the recording has \"{}\"", fmt::join(names, "\", \""));
  } else {
    cause += fmt::format("the nearest of {} is \"{}\"", format_count(names.size()), nearest_name(pool, names));
  }
  return {"UnknownPool", cause, place};
}

}  // namespace

WindowFilter::WindowFilter(const Window& window, const Threads& threads)
    : window_(window),
      threads_(threads),
      whole_(window.whole()),
      opened_(!window.since),
      scope_seen_(window.scope == "root"),
      scope_included_{{0, scope_seen_}} {}

bool WindowFilter::test(const ledger::Event& event) {
  timed_ |= event.time_ns != 0;
  if (const auto* since = part_of<uint64_t>(window_.since)) opened_ |= event.time_ns >= *since;
  if (const auto* until = part_of<uint64_t>(window_.until)) closed_ |= event.time_ns > *until;
  closed_ |= until_mark_seen_ || event.seq > window_.last_seq.value_or(UINT64_MAX);
  if (!opened_ || closed_ || event.seq < window_.first_seq.value_or(0)) return false;
  if (const auto& size = window_.block_size;
      size && ledger::is_memory_operation(event.kind) && (event.len < size->least || event.len > size->most)) {
    return false;
  }
  const bool has_thread = ledger::is_memory_operation(event.kind) || event.kind == ledger::Kind::lifecycle ||
                          event.kind == ledger::Kind::scope_enter;
  if (has_thread && !window_.thread_patterns.empty() && !includes_thread(event.thread)) return false;
  if (!window_.scope) return true;

  const auto scope = scope_included_.find(event.scope_id);
  if (scope != scope_included_.end()) return scope->second;
  if (!ledger::is_memory_operation(event.kind)) return false;
  throw Error("MissingScopeDefinition",
              fmt::format("event {} is in scope {}, which no scope.enter has defined", event.seq, event.scope_id));
}

std::optional<bool> WindowFilter::test_all(uint64_t next_seq, Reach last) const {
  if (!timed_ || window_.pool) return std::nullopt;
  if (closed_) return false;
  const auto* since = part_of<uint64_t>(window_.since);
  const auto* until = part_of<uint64_t>(window_.until);
  const bool closes = until_mark_seen_ || (until != nullptr && last.time_ns > *until) ||
                      last.seq > window_.last_seq.value_or(UINT64_MAX);
  if (closes || (!opened_ && since != nullptr && last.time_ns >= *since)) return std::nullopt;
  if (!opened_ || last.seq < window_.first_seq.value_or(0)) return false;
  const bool picks_events = window_.block_size || window_.scope || !window_.thread_patterns.empty();
  return picks_events || next_seq <= window_.first_seq.value_or(0) ? std::nullopt : std::optional(true);
}

bool WindowFilter::includes_thread(uint32_t id) {
  if (last_thread_ == id) return last_thread_included_;
  last_thread_ = id;
  const ThreadName& name = threads_.name_of(id);
  met_unknown_thread_ |= !name;
  return last_thread_included_ = window_.picks_thread(name);
}

void WindowFilter::scope_defined(uint32_t id, const std::string& path) {
  if (!window_.scope) return;
  scope_included_[id] = scope_contains(*window_.scope, path);
  scope_seen_ |= scope_included_[id];
}

void WindowFilter::mark_seen(const std::string& name) {
  const auto* since = part_of<std::string>(window_.since);
  const auto* until = part_of<std::string>(window_.until);
  // In this order, so that one name for both bounds means from its first use to its second.
  if (opened_ && until != nullptr && *until == name) until_mark_seen_ = true;
  if (since != nullptr && *since == name) opened_ = true;
}

void WindowFilter::add_matches(WindowMatches& matches) const {
  matches.scope |= scope_seen_;
  matches.since |= opened_ && (timed_ || part_of<uint64_t>(window_.since) == nullptr);
  matches.until |= part_of<uint64_t>(window_.until) != nullptr ? timed_ : until_mark_seen_;
  matches.pools.insert(pools_.begin(), pools_.end());
  if (window_.thread_patterns.empty()) return;
  matches.has_thread_names |= threads_.has_names();
  matches.thread_names.merge(threads_.names());
}

void WindowMatches::require(const Window& window, const std::string& place) const {
  if (window.pool && !pools.contains(*window.pool)) throw unmatched_pool(*window.pool, pools, place);
  if (window.scope && !scope) {
    throw Error("UnknownScopeWindow", fmt::format("the program never entered the scope \"{}\"", *window.scope), place);
  }
  if (window.since && !since) throw unmatched("--since", *window.since, "in the recording", place);
  if (window.until && !until) {
    throw unmatched("--until", *window.until, window.since ? "after --since" : "in the recording", place);
  }
  // Each pattern, so that a gate does not pass on one of two threads when the other is misspelt.
  for (const std::string& pattern : window.thread_patterns) {
    if (!has_thread_names) throw missing_thread_names(place);
    if (std::ranges::none_of(thread_names, [&](const std::string& name) { return thread_matches(pattern, name); }))
      throw unmatched_thread(pattern, thread_names, place);
  }
}

}  // namespace tinyprof::analyzer
