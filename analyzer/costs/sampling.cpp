#include "analyzer/costs/sampling.h"

#include <fmt/core.h>

#include <cmath>

#include "shared/support/error.h"
#include "shared/support/units.h"

namespace tinyprof::analyzer {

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
