// --files and --compiler-traces. Nothing here is installed, or runs, without one of them.
#pragma once

#include "agent/hooks/system_calls.h"

namespace tinyprof::agent {

// Once the image has begun, and before the executable's entry point.
void start_file_hooks();

// For libc's syscall(): makes an open or a rename and records it. Gives the kernel's result.
long file_operation(long number, const Arguments& arguments);

}  // namespace tinyprof::agent
