#include "runner/recording/scans.h"

#include <fmt/core.h>

#include <algorithm>

#include "runner/base/messages.h"
#include "shared/base/units.h"

namespace tinyprof::runner {

void scan_before_detach(std::optional<ScanMode> asked, Collector& collector) {
  if (!asked || asked == ScanMode::off) return;
  size_t scanned = 0;
  uint64_t longest_ns = 0;
  for (const ScanOutcome& outcome : collector.scan(*asked, ledger::ScanCause::detach)) {
    if (!outcome.scan) continue;
    ++scanned;
    longest_ns = std::max(longest_ns, outcome.scan->pause_ns);
  }
  if (scanned == 1) say("the scan paused the program for " + format_duration(longest_ns));
  if (scanned > 1)
    say(fmt::format("the scan paused {} processes, each for at most {}", scanned, format_duration(longest_ns)));
}

}  // namespace tinyprof::runner
