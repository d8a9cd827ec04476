// Holds a process still for a scan, at a moment when the collector knows of every block that has pointers in it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "shared/protocol/scan.h"

namespace tinyprof::runner {

struct StillThread {
  pid_t id = 0;
  uint64_t thread_pointer = 0;
  uint64_t lowest_live_address = 0;  // Of its stack.
  std::vector<uint64_t> registers;
  protocol::ThreadFacts facts;
  bool may_be_on_fiber = true;
};

struct ProcessToHold {
  pid_t pid = 0;     // In the runner's namespace.
  pid_t listed = 0;  // As /proc lists it.
  int64_t thread_facts_offset = 0;
  uint64_t exit_frame = 0;  // Not 0 if a thread waits in `_exit`.
  // Takes the records that the process has written. False if some have to wait for a call that is under way.
  std::function<bool()> catch_up;
};

// Calls `work`, perhaps on another thread, with every thread of the process. Throws Error, whose cause is a clause.
void with_still_threads(const ProcessToHold& process, const std::function<void(const std::vector<StillThread>&)>& work);

}  // namespace tinyprof::runner
