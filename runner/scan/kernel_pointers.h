// The pointers that a process has handed to the kernel, and may have no other copy of.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

namespace tinyprof::runner {

struct KernelPointers {
  std::vector<uint64_t> epoll_data;
  std::vector<uint64_t> timer_values;
  std::vector<uint64_t> pipe_words;  // What waits in the pipes of which the process has both ends.
  // An io_uring has requests under way whose entries have been overwritten. The kernel does not show their data.
  bool some_are_hidden = false;
};

// The process stands still. It finds all as it was.
KernelPointers kernel_pointers_of(pid_t reader);

}  // namespace tinyprof::runner
