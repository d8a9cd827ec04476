#include "analyzer/costs/sampling.h"

#include <fmt/core.h>

#include <cmath>

#include "shared/support/error.h"
#include "shared/support/units.h"

namespace tinyprof::analyzer {

double sample_weight(uint64_t len, uint64_t sample_bytes) {
  if (sample_bytes == 0 || len == 0) return 1;
  return -1 / std::expm1(-static_cast<double>(len) / static_cast<double>(sample_bytes));
}

uint64_t weighted_bytes(uint64_t len, uint64_t sample_bytes) {
  const double weight = sample_weight(len, sample_bytes);
  if (weight == 1) return len;
  return static_cast<uint64_t>(std::min(std::round(weight * static_cast<double>(len)), 0x1p63));
}

// The variance of an estimate is at most its size times the sampling interval, and less where blocks are large.
double relative_error(uint64_t estimated_bytes, uint64_t sample_bytes) {
  if (sample_bytes == 0) return 0;
  return 1.96 *
         std::sqrt(static_cast<double>(sample_bytes) / static_cast<double>(std::max(estimated_bytes, sample_bytes)));
}

std::string sampling_notice(uint64_t sample_bytes) {
  return fmt::format(
      "heap figures are estimates from one sample every {}: 19 times in 20, within 20% at {} and 2% at {}",
      format_bytes(sample_bytes), format_bytes(sample_bytes * 100), format_bytes(sample_bytes * 10'000));
}

void require_every_block(const Ledger& ledger, std::string_view what) {
  if (ledger.sample_bytes() == 0) return;
  throw Error("SampledRecording",
              fmt::format("{} needs every block, and this recording has one for every {}; record without --sample",
                          what, format_bytes(ledger.sample_bytes())),
              ledger.path);
}

}  // namespace tinyprof::analyzer
