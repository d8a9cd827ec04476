// The end of a recording's control socket that `tinyprof-run --control` holds.
#pragma once

#include <optional>

#include "runner/control/wire_protocol.h"

namespace tinyprof::runner {

// Waits for as long as the request takes. None if no runner listens in the folder, or if it went away without an
// answer. Throws std::system_error for any other failure.
std::optional<ControlReply> send_request(const Folder& folder, const ControlRequest& request);

}  // namespace tinyprof::runner
