// prctl and seccomp, by which a program takes away what the agent relies on: system calls, and the time stamp counter.
// A thread also names itself with prctl.
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "agent/arch/arch.h"
#include "agent/base/seccomp.h"
#include "agent/hooks/system_calls.h"
#include "agent/transport/thread_names.h"

namespace tinyprof::agent {
namespace {

long set_own_name(const Arguments& arguments) {
  const auto& [a, name, c, d, e, f] = arguments.values;
  const long result = raw_syscall(SYS_prctl, a, name, c, d, e, f);
  if (result == 0 && name != 0) own_name_changed(reinterpret_cast<const char*>(name));
  return result;
}

}  // namespace

long sandbox_operation(long number, const Arguments& arguments) {
  const auto& [a, b, c, d, e, f] = arguments.values;
  const auto operation = static_cast<int>(a);
  const bool is_prctl = number == SYS_prctl;
  if (is_prctl && operation == PR_SET_NAME) return set_own_name(arguments);
  const bool strict =
      is_prctl ? operation == PR_SET_SECCOMP && b == SECCOMP_MODE_STRICT : operation == SECCOMP_SET_MODE_STRICT;
  const bool filter =
      is_prctl ? operation == PR_SET_SECCOMP && b == SECCOMP_MODE_FILTER : operation == SECCOMP_SET_MODE_FILTER;
  // Strict mode turns the counter off too.
  if (strict || (is_prctl && operation == PR_SET_TSC && b == PR_TSC_SIGSEGV)) stamps.stop_using_tsc();
  if (strict) return install_filter(number, arguments.values, nullptr, false);
  // Libraries pass no program to find out which flags the kernel has.
  if (!filter || c == 0) return raw_syscall(number, a, b, c, d, e, f);
  return install_filter(number, arguments.values, reinterpret_cast<const void*>(c),
                        !is_prctl && (b & SECCOMP_FILTER_FLAG_TSYNC) != 0);
}

extern "C" long hook_prctl(unsigned option, long a, long b, long c, long d) {
  return libc_result(sandbox_operation(SYS_prctl, {{option, a, b, c, d}}));
}

}  // namespace tinyprof::agent
