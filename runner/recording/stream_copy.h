// `-o FILE.jsonl` where FILE is a FIFO or a device. What is written there cannot be taken back when the command execs,
// and a reader that is slow or absent must not hold up the program. So the ledger is copied there after the run.
#pragma once

#include <cstdint>

#include "runner/recording/output.h"
#include "shared/ledger/model/receipt.h"

namespace tinyprof::runner {

// Does nothing for any other output. Waits for the reader until a signal asks the runner to stop, or until the deadline
// on the monotonic clock; after that, only for one that keeps reading. Says why, and gives false, if the copy failed.
bool copy_to_stream(const RecordingOutput& output, const Receipt& receipt, uint64_t deadline_ns);

}  // namespace tinyprof::runner
