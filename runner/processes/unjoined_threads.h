// Finds the threads that have ended and were neither joined nor detached, in the lists that glibc keeps for debuggers.
//
// glibc allocates a table of thread-local storage (the DTV) for each thread. That of a running thread, and that of a
// stack in its cache, is the runtime's. That of an unjoined thread is a leak, and has the same stack of calls.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

namespace tinyprof::runner {

// The addresses of their DTVs' blocks. None if the process may not be read. `libc` is where that module begins.
std::vector<uint64_t> blocks_of_unjoined_threads(pid_t pid, uint64_t libc);

}  // namespace tinyprof::runner
