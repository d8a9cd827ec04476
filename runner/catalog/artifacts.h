// The files that a benchmark program writes by itself, and the variables that tell it where and what.
#pragma once

#include "runner/plan/options.h"
#include "runner/recording/output.h"

namespace tinyprof::runner {

// Adds the variables that were asked for and name no file, which belong to the plan.
void add_bench_controls(const BenchControl& bench, Command& command);

// For a workload, or if the options ask for an artifact, empties their files and adds their variables to the command. A
// variable that was not asked for is removed. The command's own changes come last, and so win. Throws Error.
Command with_artifacts(const Options& options, Command command, const RecordingOutput& output);

// Says how to read the ledger that the program was asked to write, or that it wrote none.
void mention_own_ledger(const Options& options, const RecordingOutput& output);

}  // namespace tinyprof::runner
