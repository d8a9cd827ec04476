// Finds where glibc keeps its lists of threads, and how it lays out a thread's descriptor (struct pthread).
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "shared/proc/remote_memory.h"

namespace tinyprof::runner {

struct ListLinks {
  uint64_t next;
  uint64_t previous;
};

struct ThreadLists {
  // The addresses of the lists' heads.
  std::vector<uint64_t> in_use;  // Threads that run, or have not been joined.
  uint64_t cache = 0;            // Those whose stacks are kept for new threads.

  uint32_t descriptor_bytes = 0;
  uint32_t links_offset = 0;
  uint32_t id_offset = 0;
  uint32_t dtv_offset = 0;
};

// `modules` are the addresses at which the process's modules begin. None if it has never had a second thread, may not
// be read, or has no shared glibc.
std::optional<ThreadLists> find_thread_lists(const proc::RemoteMemory& memory, std::span<const uint64_t> modules);

}  // namespace tinyprof::runner
