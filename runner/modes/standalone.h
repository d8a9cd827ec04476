// The collector that an agent starts for itself, when it is preloaded without the runner.
#pragma once

#include <sys/types.h>

#include <filesystem>

namespace tinyprof::runner {

// Tells the waiting agent of process `pid` where its channel is, on standard output, and records until that process and
// its descendants have gone. Gives the exit status.
int collect_for(pid_t pid, const std::filesystem::path& output);

}  // namespace tinyprof::runner
