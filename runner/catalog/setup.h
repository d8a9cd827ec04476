// Runs the unmeasured steps of a plan, such as a build.
#pragma once

#include "runner/plan/options.h"
#include "runner/recording/output.h"
#include "runner/supervise/inherited_state.h"

namespace tinyprof::runner {

// Their output goes to setup.txt in the recording. Gives 0 or, having said why and left a receipt, the runner's exit
// status.
int run_setup(const Options& options, const Plan& plan, const RecordingOutput& output, const InheritedState& inherited);

}  // namespace tinyprof::runner
