#include "runner/collector/own_filters.h"

#include <atomic>

#include "shared/channel/inherited_filters.h"

namespace tinyprof {
namespace {

std::atomic<channel::SyscallSet> fatal_calls = 0;

}  // namespace

void runner::probe_own_filters(channel::Session& session) {
  session.filters = channel::read_seccomp_status().filters;
  if (session.filters != 0) fatal_calls = channel::find_fatal_calls();
  session.forbidden = fatal_calls;
}

long channel::syscall_unless_forbidden(Syscall call, const SyscallArguments& arguments) {
  return (fatal_calls.load() & set_of(call)) != 0 ? -EPERM : make_syscall(call, arguments);
}

}  // namespace tinyprof
