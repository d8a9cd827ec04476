// One process image in brief, for the reports that list several.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "analyzer/cli/recording.h"
#include "analyzer/costs/cost.h"
#include "analyzer/output/rows.h"
#include "shared/ledger/rss_history.h"

namespace tinyprof::analyzer {

struct ImageSummary {
  ImageSummary(const Image& image, const Ledger& ledger, const Costs& totals, std::optional<ledger::PeakRss> rss);

  // Safe for a terminal, and at most about `width` long.
  [[nodiscard]] std::string command(size_t width) const;
  // "exit 0", "SIGKILL", "exec", "detached" or "unfinished".
  [[nodiscard]] std::string ending() const;
  // Its peak, or 0 if it has no sample.
  [[nodiscard]] uint64_t rss_bytes() const { return rss ? rss->bytes : 0; }
  [[nodiscard]] bool is_alive_at(uint64_t time_ns) const { return process.start_ns <= time_ns && time_ns <= ended_ns; }
  void add_fields(Row& row) const;

  Receipt::Process process;  // The ledger's word where it has one, and otherwise the receipt's.
  Costs totals;
  std::optional<ledger::PeakRss> rss;
  uint64_t ended_ns;  // The greatest number if it outlived the recording.
  uint64_t events;
  bool heap_recorded;
  bool complete;
  bool has_unseen_heap;
};

// Cuts text to `width` bytes, between characters, and marks the cut.
std::string clipped(std::string text, size_t width);
// The same for the name of a function, whose end tells most: it keeps what follows the last scope, or the offset.
std::string clipped_name(const std::string& name, size_t width);

// The heap's costs under their JSON keys; null where the heap was not recorded.
void add_heap_totals(Row& row, const Costs& totals, bool heap_recorded);

}  // namespace tinyprof::analyzer
