#include "runner/base/own_filters.h"

#include <atomic>

#include "shared/syscalls/inherited_filters.h"

namespace tinyprof {
namespace {

std::atomic<syscalls::SyscallSet> fatal_calls = 0;
std::atomic<bool> has_filters = false;

bool survives(std::initializer_list<long> numbers) {
  return !has_filters || syscalls::child_survives([&] {
    for (const long number : numbers) arch::raw_syscall(number, -1, -1, -1, -1);
  });
}

}  // namespace

void runner::probe_own_filters(protocol::Session& session) {
  session.filters = syscalls::read_seccomp_status().filters;
  has_filters = session.filters != 0;
  if (has_filters) fatal_calls = syscalls::find_fatal_calls();
  session.forbidden = fatal_calls;
}

bool runner::own_filters_allow_ptrace() {
  static const bool allowed =
      survives({SYS_ptrace, SYS_pidfd_open, SYS_waitid, SYS_rt_sigtimedwait, SYS_prctl, SYS_kill});
  return allowed;
}

bool runner::own_filters_allow_tee() {
  static const bool allowed = survives({SYS_tee});
  return allowed;
}

long syscalls::syscall_unless_forbidden(Syscall call, const SyscallArguments& arguments) {
  return (fatal_calls.load() & set_of(call)) != 0 ? -EPERM : make_syscall(call, arguments);
}

}  // namespace tinyprof
