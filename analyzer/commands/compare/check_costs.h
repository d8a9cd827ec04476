// The checks of a recording's costs and RSS: against limits, and against a baseline.
#pragma once

#include <string>

#include "analyzer/commands/compare/check_results.h"

namespace tinyprof::analyzer {

void check_limit(CheckResults& results, const Measurement& now, Cost cost, uint64_t limit);
void check_rss_limit(CheckResults& results, Measurement& now, uint64_t limit);

// `tolerance` is in percent.
void check_growth(CheckResults& results, const Measurement& baseline, const Measurement& now, Cost cost,
                  double tolerance);
void check_rss_growth(CheckResults& results, Measurement& baseline, Measurement& now, double tolerance);

// "peak is 4.3 MiB, and was 3.9 MiB (+9.8%; the tolerance is 5%)". `growth` is empty if they are equal.
std::string against_baseline(std::string_view name, const std::string& actual, const std::string& before,
                             const std::string& growth, double tolerance);

}  // namespace tinyprof::analyzer
