// Scans of a program that is still running, and what the runner says of them.
#pragma once

#include <optional>
#include <string>

#include "runner/collector/collector.h"
#include "runner/plan/options.h"

namespace tinyprof::runner {

// For a recording that ends while its images run on. A scan stops them for a moment, so it is made only if the user
// `asked` for one, and not by default. Says how long the pause was, and gives that line.
std::optional<std::string> scan_before_detach(std::optional<ScanMode> asked, Collector& collector);

// One line: the image's figures and its pause, or why it was not scanned.
std::string describe(const ScanOutcome& outcome);

}  // namespace tinyprof::runner
