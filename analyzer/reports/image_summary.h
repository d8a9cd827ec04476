// One process image in brief, for the reports that list several.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "analyzer/cli/recording.h"
#include "analyzer/costs/cost.h"
#include "analyzer/output/rows.h"

namespace tinyprof::analyzer {

struct ImageSummary {
  ImageSummary(const Image& image, const Ledger& ledger, const Costs& totals);

  // Safe for a terminal, and at most about `width` long.
  [[nodiscard]] std::string command(size_t width) const;
  // "exit 0", "exec", "detached" or "unfinished".
  [[nodiscard]] std::string ending() const;
  void add_fields(Row& row) const;

  Receipt::Process process;  // The ledger's word where it has one, and otherwise the receipt's.
  Costs totals;
  uint64_t events;
  bool heap_recorded;
  bool complete;
};

// Cuts text to `width` bytes, between characters, and marks the cut.
std::string clipped(std::string text, size_t width);

// The heap's costs under their JSON keys; null where the heap was not recorded.
void add_heap_totals(Row& row, const Costs& totals, bool heap_recorded);

}  // namespace tinyprof::analyzer
