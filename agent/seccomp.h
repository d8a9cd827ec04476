// Keeps the agent from making a system call that a seccomp filter forbids. Every call of own_calls.h passes here.
//
// A filter belongs to one thread and to those that it starts. The agent does not see threads start, so what one filter
// forbids is forbidden in the whole process.
#pragma once

#include <cstdint>

#include "agent/process.h"
#include "shared/channel/environment.h"

namespace tinyprof::agent {

channel::CallSet forbidden_calls();

template <class... Calls>
bool may_call(Calls... calls) {
  return (forbidden_calls() & channel::set_of(calls...)) == 0;
}

// Comes before any other call in a new program. `session` has what the parent knew, or zeros. False if the agent cannot
// record under the filters, or cannot find out whether it can.
bool judge_inherited_filters(const channel::Session& session, bool trust_unread);
// For an attach, whose runner has read the filters.
void set_forbidden_calls(channel::CallSet calls);
// For the program that an exec starts.
void hand_on_filters(channel::Session& session);

// Makes the program's call of `seccomp` or `prctl` that installs a filter, and judges the filter. `program` is its
// sock_fprog, or null for strict mode.
long install_filter(long number, const long (&arguments)[6], const void* program, bool on_all_threads);

// As after unshare(CLONE_NEWPID). A child of ours would be that namespace's first process, and end it.
bool children_leave_pid_namespace();

// Keeps signal handlers out of a slow path that they could not enter again, unless a filter forbids that.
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
