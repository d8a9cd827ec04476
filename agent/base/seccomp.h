// Keeps the agent from making a system call that a seccomp filter forbids. Every call of agent_syscalls.h passes here.
//
// A filter belongs to one thread and to those that it starts. The agent does not see threads start, so what one filter
// forbids is forbidden in the whole process.
#pragma once

#include <cstdint>

#include "agent/base/process.h"
#include "shared/protocol/environment.h"

namespace tinyprof::agent {

syscalls::SyscallSet forbidden_calls();

template <class... Calls>
bool may_call(Calls... calls) {
  return (forbidden_calls() & syscalls::set_of(calls...)) == 0;
}

// Call it before any other system call in a new program. `session` has what the parent knew of the filters, or zeros.
// Returns false if the agent cannot record under them, or cannot find out whether it can.
bool evaluate_inherited_filters(const protocol::Session& session, bool trust_unread);
// For an attach, whose runner has read the filters.
void set_forbidden_calls(syscalls::SyscallSet calls);
void set_evaluated_filters(uint64_t count);
// Stores what is known of the filters in the session that an exec passes on.
void pass_filters_on(protocol::Session& session);

// Makes the program's call of `seccomp` or `prctl` that installs a filter, and judges the filter. `program` is its
// sock_fprog, or null for strict mode.
long install_filter(long number, const long (&arguments)[6], const void* program, bool on_all_threads);

// As after unshare(CLONE_NEWPID). A child of ours would be that namespace's first process, and end it.
bool children_leave_pid_namespace();

// Blocks signals around code that is not reentrant. It does nothing if a seccomp filter forbids sigprocmask.
class SignalsBlocked {
 public:
  SignalsBlocked();
  SignalsBlocked(const SignalsBlocked&) = delete;
  ~SignalsBlocked();

 private:
  uint64_t previous_ = 0;
  bool blocked_ = false;
};

}  // namespace tinyprof::agent
