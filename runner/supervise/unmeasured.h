// Runs a command that is not measured, such as a build, to its end.
#pragma once

#include <filesystem>

#include "runner/plan/command.h"
#include "runner/supervise/inherited_state.h"
#include "shared/base/clock.h"

namespace tinyprof::runner {

struct UnmeasuredResult {
  int exit_code;
  int stop_signal;  // Not 0 if the runner was asked to stop meanwhile, and has stopped the command.
};

// Its output is added to the two files, which exist. What it leaves running, such as a compiler cache, stays.
UnmeasuredResult run_unmeasured(const Command& command, const std::filesystem::path& out,
                                const std::filesystem::path& err, Duration grace, const InheritedState& inherited);

}  // namespace tinyprof::runner
