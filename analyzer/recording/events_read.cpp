#include "analyzer/recording/events_read.h"

#include <fmt/format.h>

#include <algorithm>

#include "analyzer/render/rows.h"
#include "analyzer/replay/replay.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

uint64_t events_in(const std::vector<ReplayResult::Skipped>& skips) {
  uint64_t events = 0;
  for (const ReplayResult::Skipped& skip : skips) events += skip.events;
  return events;
}

}  // namespace

EventsRead::EventsRead(const Recording& recording) : path_(recording.path), from_ns_(recording.dropped.events_from_ns) {
  if (recording.dropped.forgotten.images == 0) return;
  forgotten_ = recording.dropped.forgotten;
  images_ = forgotten_->images;
  events_ = dropped_events_ = forgotten_->events;
}

Error EventsRead::refusal(std::string_view what, std::string_view remedy) const {
  return dropped_events(what, from_ns_, remedy, path_);
}

void EventsRead::require(const Window& window, bool picks_by_command) const {
  for (const std::optional<Moment>& bound : {window.since, window.until}) {
    const auto* time_ns = part_of<uint64_t>(bound);
    if (time_ns != nullptr && *time_ns < from_ns_) throw refusal("a window " + window.describe());
  }
  const bool picks = window.block_size || window.scope || !window.thread_patterns.empty() || picks_by_command;
  if (forgotten_ && picks && !window.has_start())
    throw refusal("a filter, as only the totals of some processes are left,",
                  "Add --since " + earliest_time_text(from_ns_));
}

void EventsRead::add(const ReplayResult& ledger, const Window& window) {
  from_ns_ = std::max(from_ns_, ledger.events_from_ns);
  // A forgotten image may have had the same mark, or have run on after this one's.
  const auto is_early = [&](std::optional<uint64_t> time_ns) { return time_ns && *time_ns < from_ns_; };
  if (forgotten_ && ((window.has_start() && is_early(ledger.window_start_ns)) || is_early(ledger.window_end_ns)))
    throw refusal("a window " + window.describe());
  ++images_;
  events_ += ledger.events;
  dropped_events_ += ledger.dropped_events;
  skipped_events_ += events_in(ledger.skipped);
  if (events_in(ledger.skipped) > events_in(largest_skips_)) largest_skips_ = ledger.skipped;
}

void EventsRead::require(const At& at, const ReplayResult& ledger) const {
  const auto mark = std::ranges::find(ledger.marks, at.name, &Mark::name);
  if (at.which == At::Which::time && at.time_ns < from_ns_) throw refusal("--at " + format_duration(at.time_ns));
  if (at.which == At::Which::mark && mark != ledger.marks.end() && mark->seq <= ledger.dropped_events)
    throw refusal(fmt::format("the mark at {}", format_duration(mark->time_ns)));
}

void EventsRead::require_snapshot_near(const ledger::PeakRss& peak, uint64_t rss_bytes) const {
  if (peak.time_ns >= from_ns_ || rss_bytes >= peak.bytes / 10 * 9) return;
  throw refusal(fmt::format("the make-up of RSS at its peak, at {},", format_duration(peak.time_ns)),
                "Ask for a later moment, such as --at exit");
}

std::vector<std::string> EventsRead::lines() const {
  std::vector<std::string> lines;
  if (from_ns_ != 0) {
    lines.push_back(
        fmt::format("dropped: it has events from {} on; totals, the peak and live blocks cover the whole run",
                    earliest_time_text(from_ns_)));
    if (forgotten_) {
      lines.back() += fmt::format(". Of {} that ended before, only the totals are left, as {}",
                                  count_of(forgotten_->images, "process image"), no_stack_name);
    }
  }
  if (skipped_events_ == 0) return lines;
  std::vector<std::string> parts;
  uint64_t from_ns = from_ns_;
  for (const ReplayResult::Skipped& skip : largest_skips_) {
    if (skip.from_ns != 0)
      parts.push_back(fmt::format("{} to {}", format_duration(from_ns), format_duration(skip.from_ns)));
    from_ns = skip.to_ns;
  }
  parts.push_back(format_duration(from_ns) + " to the end");
  lines.push_back(
      fmt::format("checked: {} of {} events, from {}; checkpoints stand for the rest, which validate checks",
                  format_count(events_ - dropped_events_ - skipped_events_), format_count(events_ - dropped_events_),
                  fmt::join(parts, " and from ")));
  return lines;
}

void EventsRead::write_rows(Output& out, std::string_view side) const {
  if (from_ns_ == 0 && skipped_events_ == 0) return;
  out.at_end([read = *this, side = std::string(side)](Output& end) {
    const auto row_of = [&](const char* kind, auto add_fields) {
      Row row(end, kind);
      if (!side.empty()) row.word("recording", side);
      add_fields(row);
    };
    if (read.from_ns_ != 0) {
      row_of("dropped", [&](Row& row) {
        row.number("events_from_ns", read.from_ns_)
            .number("dropped_events", read.dropped_events_)
            .number("forgotten_processes", read.forgotten_ ? read.forgotten_->images : 0);
      });
    }
    if (read.skipped_events_ == 0) return;
    row_of("checked", [&](Row& row) {
      row.number("events", read.events_ - read.dropped_events_ - read.skipped_events_)
          .number("skipped_events", read.skipped_events_);
    });
  });
}

}  // namespace tinyprof::analyzer
