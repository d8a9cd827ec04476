// Does what the command line asks for.
#pragma once

#include "runner/plan/options.h"

namespace tinyprof::runner {

// Gives the runner's exit status. Throws Error for a failure of the runner's own.
int run(Options options);

}  // namespace tinyprof::runner
