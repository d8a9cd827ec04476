// Which of a recording's events a report has read: --max-size drops the oldest, and checkpoints stand for others.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/recording/recording.h"
#include "analyzer/render/output.h"
#include "analyzer/replay/at.h"

namespace tinyprof::analyzer {

// The calls that `require` throw DroppedEvents.
class EventsRead {
 public:
  explicit EventsRead(const Recording& recording);

  // Before any replay.
  void require(const Window& window, bool picks_by_command) const;
  // For each image, once.
  void add(const ReplayResult& ledger, const Window& window);
  // For a snapshot or a scan.
  void require(const At& at, const ReplayResult& ledger) const;
  // `rss_bytes` is that of the snapshots which were found for the peak.
  void require_snapshot_near(const ledger::PeakRss& peak, uint64_t rss_bytes) const;
  [[nodiscard]] Error refusal(std::string_view what, std::string_view remedy = {}) const;

  // Every event from this time on is there. 0 if none has been dropped.
  [[nodiscard]] uint64_t from_ns() const { return from_ns_; }
  // Null if there are none.
  [[nodiscard]] const ledger::ForgottenImages* forgotten() const { return forgotten_ ? &*forgotten_ : nullptr; }
  // These two count the forgotten images too.
  [[nodiscard]] uint64_t events() const { return events_; }
  [[nodiscard]] uint64_t images() const { return images_; }

  // One for what was dropped and one for what was skipped, if anything was.
  [[nodiscard]] std::vector<std::string> lines() const;
  // The same as the rows `dropped` and `checked`. They come last, so that a report's first row is what it always is.
  void write_rows(Output& out, std::string_view side) const;

 private:
  std::string path_;
  uint64_t from_ns_ = 0;
  std::optional<ledger::ForgottenImages> forgotten_;
  uint64_t images_ = 0;
  uint64_t events_ = 0;
  uint64_t dropped_events_ = 0;
  uint64_t skipped_events_ = 0;
  std::vector<ReplayResult::Skipped> largest_skips_;  // Of the image that skipped most.
};

}  // namespace tinyprof::analyzer
