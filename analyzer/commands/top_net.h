// What `top` says of the cost `net` besides its sites.
#pragma once

#include "analyzer/commands/commands.h"
#include "analyzer/figures/recording_sum.h"

namespace tinyprof::analyzer {

// What was held at the two moments, and what else to know before trusting their difference.
void write_net_notes(const RecordingSum& sum, Output& out);
// If the window lasts to the end of a program that cleaned up, says so with the next command, and returns true.
bool write_shutdown_advice(const TopOptions& options, const RecordingSum& sum, Output& out);

}  // namespace tinyprof::analyzer
