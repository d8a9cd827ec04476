// The `resident` report, gathered once for its two renderings.
#pragma once

#include <cstddef>

#include "analyzer/cli/command.h"
#include "analyzer/resident/explanation.h"
#include "analyzer/resident/tracker.h"

namespace tinyprof::analyzer {

struct ResidentReport {
  const Invocation& invocation;
  const Analysis& analysis;
  const Ledger& ledger;
  SiteFinder& finder;
  At at;
  Breakdown breakdown;
  size_t top = 0;
  bool is_whole = true;  // There is no window.

  [[nodiscard]] Causes causes(const Share& share) const { return causes_of(share, ledger, finder, top); }
};

void write_resident_text(const ResidentReport& report);
void write_resident_jsonl(const ResidentReport& report);

// Why `at` matched nothing in this ledger.
Error no_snapshot(const At& at, const Ledger& ledger);

}  // namespace tinyprof::analyzer
