// The things that tinyprof-run can be asked to do. Each gives the runner's exit status, and throws Error for a refusal
// or for a failure of the runner's own.
#pragma once

#include "runner/plan/options.h"

namespace tinyprof::runner {

// Picks the mode that the command line asks for.
int run(Options options);
// Runs a command once, and records it.
int run_once(const Options& options, const Plan& plan);
// Records a running process for a while, and leaves it as it was.
int record_running_process(const Options& options);
// The collector that an agent starts when it is preloaded without the runner. Tells that agent, on standard output,
// where the shared memory is, and records until the process and its descendants have gone.
int collect_for(const Options& options);
// Sends the request to the runner of the recording with this name, and says what came of it.
int control_recording(const std::filesystem::path& name, const ControlRequest& request);

}  // namespace tinyprof::runner
