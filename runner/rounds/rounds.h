// Starts a program several times, and measures its start-up and its idle cost.
#pragma once

#include "runner/plan/options.h"

namespace tinyprof::runner {

// Gives the runner's exit status. Throws Error for a failure before the first round.
int run_rounds(const Options& options, const Plan& plan);

}  // namespace tinyprof::runner
