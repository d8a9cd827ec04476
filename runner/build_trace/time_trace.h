// Reads the time traces of Clang and LLD, which are in Chrome's JSON format.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "shared/ledger/model/file_notes.h"

namespace tinyprof::runner {

struct TraceClock {
  uint64_t run_start_unix_ns = 0;
  uint64_t image_start_ns = 0;  // Since the run began. Stands in for a trace's own start if it gives none.
};

// The phases in the order in which the file ends them, without the totals. Throws Error.
std::vector<ledger::CompilerPhasesNote::Phase> read_time_trace(const std::filesystem::path& path,
                                                               const TraceClock& clock);

}  // namespace tinyprof::runner
