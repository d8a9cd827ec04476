// `tinyprof-run --attach`: records a running process for a while, and leaves it as it was.
#pragma once

#include "runner/plan/options.h"

namespace tinyprof::runner::attach {

// Gives the runner's exit status. Throws Error for a refusal.
int record_running_process(const Options& options);

}  // namespace tinyprof::runner::attach
