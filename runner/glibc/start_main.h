// Tells `main` from a constructor in a stack, with no symbols. Before glibc 2.34, __libc_start_main calls both itself.
#pragma once

#include <cstdint>

#include "shared/proc/remote_memory.h"

namespace tinyprof::runner {

// `call` is the address of the last byte of a call instruction in libc.
bool is_call_of_main(const proc::RemoteMemory& memory, uint64_t call);

}  // namespace tinyprof::runner
