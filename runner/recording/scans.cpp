#include "runner/recording/scans.h"

#include <fmt/core.h>

#include <algorithm>

#include "runner/base/messages.h"
#include "runner/recording/image_label.h"
#include "shared/base/units.h"

namespace tinyprof::runner {

std::optional<std::string> scan_before_detach(std::optional<ScanMode> asked, Collector& collector) {
  if (!asked || asked == ScanMode::off) return std::nullopt;
  size_t scanned = 0;
  uint64_t longest_ns = 0;
  for (const ScanOutcome& outcome : collector.scan(*asked, ledger::ScanCause::detach)) {
    if (!outcome.scan) continue;
    ++scanned;
    longest_ns = std::max(longest_ns, outcome.scan->pause_ns);
  }
  if (scanned == 0) return std::nullopt;
  const std::string whom = scanned == 1 ? "the program for" : fmt::format("{} processes, each for at most", scanned);
  std::string line = fmt::format("the scan paused {} {}", whom, format_duration(longest_ns));
  say(line);
  return line;
}

std::string describe(const ScanOutcome& outcome) {
  if (!outcome.scan) return fmt::format("{} was not scanned: {}", label_of(outcome.process), outcome.not_scanned);
  const ledger::ScanNote& scan = *outcome.scan;
  return fmt::format("{}: lost {} in {}, reachable {} in {}; paused for {}", label_of(outcome.process),
                     format_bytes(scan.lost_bytes), count_of(scan.lost_blocks, "block"),
                     format_bytes(scan.reachable_bytes), count_of(scan.reachable_blocks, "block"),
                     format_duration(scan.pause_ns));
}

}  // namespace tinyprof::runner
