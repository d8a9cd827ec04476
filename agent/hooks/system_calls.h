// What the hooks that stand in for libc's system call wrappers share.
#pragma once

#include <cerrno>

#include "agent/arch/arch.h"
#include "agent/base/process.h"

namespace tinyprof::agent {

struct Arguments {
  long values[6];
};

// Turns the kernel's result into libc's.
inline long libc_result(long result) {
  if (!failed(result)) return result;
  errno = static_cast<int>(-result);
  return -1;
}

// These make the call and record it, and give the kernel's result.
long page_operation(long number, const Arguments& arguments, const HookFrame* hook);
long execute(long number, Arguments arguments);
long sandbox_operation(long number, const Arguments& arguments);  // prctl or seccomp.
long lock_all(long flags);
[[noreturn]] void end_process(int status);

}  // namespace tinyprof::agent
