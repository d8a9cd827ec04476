// The `resident` report, gathered once for its two renderings.
#pragma once

#include "analyzer/commands/commands.h"
#include "analyzer/resident/explanation.h"

namespace tinyprof::analyzer {

struct ResidentReport {
  const ResidentOptions& options;
  const Analysis& analysis;
  const ReplayResult& ledger;
  SiteFinder& finder;
  Breakdown breakdown;

  [[nodiscard]] Causes causes(const Share& share) const { return causes_of(share, ledger, finder, options.max_causes); }
};

void write_resident_text(const ResidentReport& report, Output& out);
void write_resident_jsonl(const ResidentReport& report, Output& out);

}  // namespace tinyprof::analyzer
