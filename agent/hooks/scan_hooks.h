// What the agent does so that the collector can scan the process.
#pragma once

#include "agent/transport/thread_writer.h"
#include "shared/protocol/scan.h"

namespace tinyprof::agent {

// For a thread that is in the hook for `_exit`.
void find_exit_frame(Unwinder& unwinder, protocol::ExitFrame& frame);

}  // namespace tinyprof::agent
