// Begins the recording of an image: after an exec, a fork or an attach.
#pragma once

#include "shared/protocol/messages.h"

namespace tinyprof::agent {

// Takes the first ring, and tells the collector of the process and its modules. Signals are blocked.
bool begin_image(Origin origin);

// Begins a new image if the process is a child that has none yet. False if there is nothing to record to.
bool join_after_fork();

}  // namespace tinyprof::agent
