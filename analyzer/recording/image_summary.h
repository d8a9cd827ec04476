// One process image in brief, for the reports that list several.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "analyzer/costs/accumulator.h"
#include "analyzer/recording/recording.h"
#include "analyzer/render/rows.h"
#include "shared/metrics/rss_history.h"

namespace tinyprof::analyzer {

// From the ledger where that tells, and otherwise from the receipt.
Receipt::Process process_of(const RecordedImage& image, const ReplayResult& ledger);

struct ImageSummary {
  ImageSummary(const RecordedImage& image, const ReplayResult& ledger, const Profile& profile,
               std::optional<ledger::PeakRss> rss);

  // Safe for a terminal, and at most about `width` long.
  [[nodiscard]] std::string command(size_t width) const;
  // "exit 0", "SIGKILL", "OOM-killed", "exec", "detached" or "unfinished".
  [[nodiscard]] std::string ending() const;
  // Its peak, or 0 if it has no sample.
  [[nodiscard]] uint64_t rss_bytes() const { return rss ? rss->bytes : 0; }
  [[nodiscard]] bool is_alive_at(uint64_t time_ns) const { return process.start_ns <= time_ns && time_ns <= ended_ns; }
  void add_fields(Row& row) const;

  Receipt::Process process;  // Its `lost_bytes` and `not_scanned` are the analyzer's own.
  Costs totals;
  std::optional<ledger::PeakRss> rss;
  uint64_t ended_ns;  // The greatest number if it outlived the recording.
  uint64_t peak_time_ns;
  uint64_t events;
  bool heap_recorded;
  bool complete;
  bool has_unseen_heap;
};

// The heap's costs under their JSON keys; null where the heap was not recorded.
void add_heap_totals(Row& row, const Costs& totals, bool heap_recorded);

struct TreePlace {
  size_t index = 0;
  uint32_t depth = 0;  // An exec keeps the depth of the image that it replaced.
};
// Each image before those that it started. `images` is in order of appearance.
std::vector<TreePlace> in_tree_order(std::span<const ImageSummary> images);

}  // namespace tinyprof::analyzer
