#include "analyzer/costs/sampling.h"

#include <fmt/core.h>

#include <cmath>

#include "shared/base/error.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {

namespace {

constexpr double deviations_of_95_percent = 1.96;

bool is_estimated(Cost cost) { return info(cost).if_sampled != CostInfo::IfSampled::exact; }

}  // namespace

// The variance of an estimate is at most its size times the sampling interval, and less where blocks are large.
double relative_error(Cost cost, uint64_t estimate, uint64_t sample_bytes) {
  if (sample_bytes == 0 || !is_estimated(cost)) return 0;
  constexpr double for_choice_of_moment = 1.4;  // The samples also choose when the peak is measured, and may miss it.
  return deviations_of_95_percent * (cost == Cost::peak ? for_choice_of_moment : 1) *
         std::sqrt(static_cast<double>(sample_bytes) / static_cast<double>(std::max(estimate, sample_bytes)));
}

uint64_t margin_of_error(Cost cost, uint64_t estimate, uint64_t sample_bytes, double calls_variance) {
  if (sample_bytes == 0 || !is_estimated(cost)) return 0;
  // The chance that this many bytes have no sample at all is 2.5%. At worst each of them is a call.
  const double unsampled = 3.7 * static_cast<double>(sample_bytes);
  const double spread = cost == Cost::calls
                            ? deviations_of_95_percent * std::sqrt(calls_variance)
                            : relative_error(cost, estimate, sample_bytes) * static_cast<double>(estimate);
  return static_cast<uint64_t>(std::min(unsampled + spread, 0x1p63));
}

std::string sampling_notice(uint64_t sample_bytes) {
  return fmt::format("heap figures are estimates from one sample every {}: ±20% at {} and ±2% at {} (95% confidence)",
                     format_bytes(sample_bytes), format_bytes(sample_bytes * 100), format_bytes(sample_bytes * 10'000));
}

void require_every_block(const ReplayResult& ledger, std::string_view what) {
  if (ledger.sample_bytes() == 0) return;
  throw Error("SampledRecording",
              fmt::format("{} needs every block, and this recording has one for every {}; record without --sample",
                          what, format_bytes(ledger.sample_bytes())),
              ledger.path);
}

void require_cost(const ReplayResult& ledger, Cost cost) {
  if (info(cost).if_sampled != CostInfo::IfSampled::unavailable) return;
  require_every_block(ledger, fmt::format("the cost {}", info(cost).name));
}

}  // namespace tinyprof::analyzer
