#include "runner/base/own_filters.h"

#include <atomic>

#include "shared/syscalls/inherited_filters.h"

namespace tinyprof {
namespace {

std::atomic<syscalls::SyscallSet> fatal_calls = 0;

}  // namespace

void runner::probe_own_filters(protocol::Session& session) {
  session.filters = syscalls::read_seccomp_status().filters;
  if (session.filters != 0) fatal_calls = syscalls::find_fatal_calls();
  session.forbidden = fatal_calls;
}

long syscalls::syscall_unless_forbidden(Syscall call, const SyscallArguments& arguments) {
  return (fatal_calls.load() & set_of(call)) != 0 ? -EPERM : make_syscall(call, arguments);
}

}  // namespace tinyprof
