#include "analyzer/replay/reading_plan.h"

#include <fmt/core.h>

#include <algorithm>

namespace tinyprof::analyzer {
namespace {

using ledger::Checkpoint;
using ledger::CheckpointPlace;

// Whether the first event with this mark is sure to come after the checkpoint.
bool is_before_mark(const CheckpointPlace& place, const std::string& name, const Checkpoint& later) {
  const auto mark = std::ranges::find(later.marks, name, &Checkpoint::FirstMark::name);
  if (mark != later.marks.end()) return place.seq < mark->seq;
  return later.marks.size() < Checkpoint::max_marks || place.seq <= later.marks.back().seq;
}

}  // namespace

std::string earliest_time_text(uint64_t time_ns) {
  const uint64_t milliseconds = time_ns / 1'000'000 + 1;
  return fmt::format("{}.{:03}s", milliseconds / 1000, milliseconds % 1000);
}

Error dropped_events(std::string_view what, uint64_t from_ns, std::string_view remedy, const std::string& place) {
  return {"DroppedEvents",
          fmt::format("{} needs events that --max-size has dropped; the earliest time that is left is {}{}{}", what,
                      earliest_time_text(from_ns), remedy.empty() ? "" : ". ", remedy),
          place};
}

ReadingPlan::ReadingPlan(const ReplayOptions& options, const std::vector<Consumer*>& consumers)
    : options_(options), window_(options.window), needs_{.past = Past::blocks} {
  for (const Consumer* consumer : consumers) {
    const Consumer::Interests each = consumer->interests();
    needs_.past = std::max(needs_.past, each.past);
    needs_.annotated_blocks |= each.annotated_blocks;
    needs_.scans |= each.scans;
    needs_.temporary |= each.temporary;
    needs_.from_seq = std::min(needs_.from_seq, each.from_seq);
    needs_.sums |= each.sums;
  }
}

bool ReadingPlan::may_skip() const {
  return options_.reading == Reading::as_needed && !options_.strict && needs_.past < Past::kept &&
         window_.thread_patterns.empty();
}

bool ReadingPlan::is_before_start(const CheckpointPlace& place, const Checkpoint& later) const {
  if (window_.first_seq && place.seq < *window_.first_seq) return true;
  if (!window_.since) return false;
  const auto* time_ns = std::get_if<uint64_t>(&*window_.since);
  return time_ns != nullptr ? place.time_ns < *time_ns
                            : is_before_mark(place, std::get<std::string>(*window_.since), later);
}

bool ReadingPlan::is_before_end(const CheckpointPlace& place, const Checkpoint& later) const {
  if (window_.last_seq && place.seq > *window_.last_seq) return false;
  if (!window_.until) return true;
  const auto* time_ns = std::get_if<uint64_t>(&*window_.until);
  return time_ns != nullptr ? place.time_ns <= *time_ns
                            : is_before_mark(place, std::get<std::string>(*window_.until), later);
}

std::string ReadingPlan::obstacle_to_sums() const {
  if (!window_.thread_patterns.empty()) return "--thread";
  if (needs_.past == Past::all) return "this report";
  if (needs_.sums && window_.block_size) return "--block-size, for any cost but that of live blocks,";
  return needs_.sums && window_.scope ? "--scope, for any cost but that of live blocks," : "";
}

ReadingPlan::Route ReadingPlan::route(std::span<const CheckpointPlace> index, const Checkpoint& last) const {
  // A checkpoint has a pool's blocks, but not what the pool took to serve them.
  const bool follows_pools = needs_.annotated_blocks && last.heaps.size() > 1;
  const bool can_start_inside = needs_.past < Past::window && obstacle_to_sums().empty() && !follows_pools;
  const uint64_t scan_seq = needs_.scans && last.first_scan_seq != 0 ? last.first_scan_seq : UINT64_MAX;
  Route route;
  for (size_t entry = 0; entry < index.size() && index[entry].seq < scan_seq; ++entry) {
    const CheckpointPlace& place = index[entry];
    const bool fits =
        window_.has_start() ? is_before_start(place, last) : can_start_inside && is_before_end(place, last);
    if (fits && place.seq <= needs_.from_seq) route.start = entry;
    if (!follows_pools) route.rejoin = entry;
  }
  return route;
}

void ReadingPlan::require_kept(const CheckpointPlace& place, const Checkpoint& oldest, const std::string& file) const {
  const uint64_t from_ns = std::max(place.time_ns + 1, options_.events_from_ns);
  const auto refusal = [&](std::string_view what, std::string_view remedy = {}) {
    return dropped_events(what, from_ns, remedy, file);
  };
  if (options_.reading == Reading::whole)
    throw refusal("a report or an export of v3", "The others work, such as the overview and top");
  if (window_.has_start()) {
    if (!is_before_start(place, oldest)) throw refusal("a window " + window_.describe());
  } else if (!is_before_end(place, oldest)) {
    throw refusal("a window " + window_.describe());
  } else if (const std::string obstacle = obstacle_to_sums(); !obstacle.empty()) {
    throw refusal(obstacle, "Add --since " + earliest_time_text(from_ns));
  }
}

}  // namespace tinyprof::analyzer
