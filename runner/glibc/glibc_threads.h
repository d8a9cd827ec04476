// Reads a process's threads, living and ended, from glibc's lists.
//
// A thread's stack block holds, from its top down, the thread's descriptor, its static thread-local storage and its
// frames. The descriptor points to a heap block, the dynamic thread vector (DTV). All of it stays when the thread ends:
// until it is joined, and then in a cache of stacks.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "runner/glibc/thread_lists.h"
#include "shared/freestanding/span.h"
#include "shared/proc/remote_memory.h"

namespace tinyprof::runner {

struct GlibcThread {
  enum class State : uint8_t { running, unjoined, cached };
  State state = State::running;
  uint64_t descriptor = 0;  // Which is also its thread pointer.
  Span stack_block;         // Empty for the main thread, or if it was not found.
  uint64_t dtv_slot = 0;    // Where in the descriptor the pointer to the DTV is.
  uint64_t dtv_block = 0;
};

// If the process is running, some may be missed.
std::vector<GlibcThread> glibc_threads(const proc::RemoteMemory& memory, const std::optional<ThreadLists>& lists);

// Where the frames end and the static thread-local storage begins.
uint64_t end_of_frames(const proc::RemoteMemory& memory, const GlibcThread& thread);

// The DTVs of the threads that ended and were neither joined nor detached. They have the same stack of calls as those
// that the runtime keeps for other threads.
std::vector<uint64_t> blocks_of_unjoined_threads(const std::vector<GlibcThread>& threads);

}  // namespace tinyprof::runner
