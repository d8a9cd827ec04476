// Finds out which of the runner's processes has written a report. The process knows only its number in its own pid
// namespace and, if it has a /proc, that namespace's inode.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <set>

#include "runner/processes/process_id.h"

namespace tinyprof::runner {

class ProcessFinder {
 public:
  ProcessFinder();

  ProcessId find(NamespacedPid reported);
  // For a process that could not tell its namespace. It is the one of that number which maps this slot of the channel.
  // `forker` is the runner's number of the process that forked it, or 0.
  ProcessId find_by_slot(pid_t own_pid, uint32_t slot, pid_t forker);

 private:
  enum class Match : uint8_t { no, perhaps, yes };
  // Sorted by number in the own namespace, then by namespace, which is 0 if it may not be read.
  struct Candidate {
    pid_t own_pid;
    uint64_t pid_namespace;
    pid_t listed;
    auto operator<=>(const Candidate&) const = default;
  };

  template <class Test>
  ProcessId search(NamespacedPid reported, Test test);
  void examine(pid_t listed);
  void examine_new_processes();
  void examine_all_processes();

  std::set<Candidate> candidates_;  // The processes of other namespaces. Some may have ended.
  size_t size_after_listing_ = 0;
  pid_t newest_examined_;
  // A made-up namespace for the next process that cannot be found. Each is unique, so no two such processes are
  // confused.
  uint64_t unknown_namespace_ = UINT64_MAX;
};

}  // namespace tinyprof::runner
