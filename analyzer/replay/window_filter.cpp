#include "analyzer/replay/window_filter.h"

#include <fmt/core.h>

#include "shared/base/error.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

template <class Part>
const Part* part_of(const std::optional<Moment>& moment) {
  return moment ? std::get_if<Part>(&*moment) : nullptr;
}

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

}  // namespace

WindowFilter::WindowFilter(const Window& window)
    : window_(window),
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
  if (!window_.scope) return true;

  const auto scope = scope_included_.find(event.scope_id);
  if (scope != scope_included_.end()) return scope->second;
  if (!ledger::is_memory_operation(event.kind)) return false;
  throw Error("MissingScopeDefinition",
              fmt::format("event {} is in scope {}, which no scope.enter has defined", event.seq, event.scope_id));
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
}

void WindowMatches::require(const Window& window, const std::string& place) const {
  if (window.scope && !scope) {
    throw Error("UnknownScopeWindow", fmt::format("the program never entered the scope \"{}\"", *window.scope), place);
  }
  if (window.since && !since) throw unmatched("--since", *window.since, "in the recording", place);
  if (window.until && !until) {
    throw unmatched("--until", *window.until, window.since ? "after --since" : "in the recording", place);
  }
}

}  // namespace tinyprof::analyzer
