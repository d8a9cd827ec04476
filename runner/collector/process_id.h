// Names a process, which may live in another pid namespace than the runner.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace tinyprof::runner {

struct ProcessId {
  uint64_t pid_namespace = 0;  // Its inode.
  pid_t own_pid = 0;           // In that namespace.
  pid_t pid = 0;               // In the runner's. 0 if the process could not be found.

  // As the process itself reports it. A namespace of 0 is one that it could not tell, and is taken for the runner's.
  static ProcessId reported(uint64_t pid_namespace, pid_t own_pid);
  // As the runner knows it.
  static ProcessId of(pid_t pid) { return reported(0, pid); }

  // Whether this is the process that has `number` in `other`'s namespace.
  [[nodiscard]] bool is(const ProcessId& other, pid_t number) const;
  [[nodiscard]] bool is(const ProcessId& other) const {
    return is(other, other.own_pid) || (pid != 0 && pid == other.pid);
  }
  // A zombie is not gone: its parent has yet to learn how it ended.
  [[nodiscard]] bool is_gone() const;
};

}  // namespace tinyprof::runner
