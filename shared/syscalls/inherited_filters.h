// Probes the seccomp filters that the process inherited. It cannot read them, since only a tracer may.
#pragma once

#include <sys/resource.h>

#include <cerrno>

#include "shared/freestanding/c_strings.h"
#include "shared/syscalls/line_reader.h"

namespace tinyprof::syscalls {

struct SeccompStatus {
  bool known = false;    // There is a /proc to ask.
  uint64_t filters = 0;  // Before Linux 5.9, 1 stands for any number.
  uint64_t parent = 0;   // As that /proc numbers it.
};

// `path` is a /proc/PID/status.
inline SeccompStatus read_seccomp_status(const char* path = "/proc/self/status") {
  SeccompStatus status;
  status.known = each_line_of(path, [&](const char* line) {
    if (const char* value = after_prefix(line, "PPid:\t")) status.parent = take_number(value);
    if (const char* value = after_prefix(line, "Seccomp:\t")) status.filters = take_number(value) != 0 ? 1 : 0;
    if (const char* value = after_prefix(line, "Seccomp_filters:\t")) status.filters = take_number(value);
  });
  return status;
}

// Forks a child that does this.
bool child_survives(auto make_calls) {
  const long child = guarded_syscall<Syscall::clone>();
  if (child == 0) {
    const rlimit no_core{1, 1};  // Unlike 0, this also keeps the dump from a crash reporter.
    arch::raw_syscall(SYS_prlimit64, 0, RLIMIT_CORE, &no_core, 0);
    make_calls();
    for (;;) arch::raw_syscall(SYS_exit_group, 0);
  }
  int status = -1;
  while (child > 0 && guarded_syscall<Syscall::wait>(child, &status) == -EINTR) {
  }
  return status == 0;
}

// The child makes these calls, with -1 for each argument that varies so that they do nothing.
inline bool child_survives(SyscallSet calls) {
  return child_survives([calls] {
    for (unsigned index = 0; index < std::size(agent_syscalls); ++index) {
      SyscallArguments arguments = agent_syscalls[index].arguments;
      std::ranges::replace(arguments, varies, ~0ULL);
      if ((calls >> index & 1) != 0) make_syscall(static_cast<Syscall>(index), arguments);
    }
  });
}

// The agent's system calls that the filters would kill it for, found by trying them in a child. The filters must allow
// `clone` and `wait4`.
inline SyscallSet find_fatal_calls() {
  const SyscallSet all = calls_where([](const SyscallShape& call) { return call.number != SYS_clone; });
  if (child_survives(all)) return 0;
  SyscallSet fatal = 0;
  for (SyscallSet call = 1; call != 0; call <<= 1) {
    if ((all & call) != 0 && !child_survives(call)) fatal |= call;
  }
  return fatal;
}

}  // namespace tinyprof::syscalls
