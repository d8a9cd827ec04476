// Runs a command once, and records it.
#pragma once

#include "runner/plan/options.h"

namespace tinyprof::runner {

// Gives the runner's exit status. Throws Error for a failure of the runner's own.
int run_once(const Options& options, const Plan& plan);

}  // namespace tinyprof::runner
