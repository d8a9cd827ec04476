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

// Probes at the first call, and gives the number of filters.
uint64_t probe_once() {
  static const uint64_t filters = [] {
    const uint64_t count = syscalls::read_seccomp_status().filters;
    has_filters = count != 0;
    if (has_filters) fatal_calls = syscalls::find_fatal_calls();
    return count;
  }();
  return filters;
}

}  // namespace

void runner::probe_own_filters(protocol::Session& session) {
  session.filters = probe_once();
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

bool runner::own_filters_forbid(syscalls::Syscall call) {
  probe_once();
  return (fatal_calls.load() & syscalls::set_of(call)) != 0;
}

long syscalls::syscall_unless_forbidden(Syscall call, const SyscallArguments& arguments) {
  return (fatal_calls.load() & set_of(call)) != 0 ? -EPERM : make_syscall(call, arguments);
}

}  // namespace tinyprof
