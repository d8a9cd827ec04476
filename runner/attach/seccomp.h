// Finds out whether the target's seccomp filters would kill it for a system call of the loader or the agent.
#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <string>

#include "runner/ptrace/target.h"
#include "shared/syscalls/agent_syscalls.h"

namespace tinyprof::runner::attach {

// Each thread has its own filters, and any of them may come to run a hook.
class SeccompCheck {
 public:
  // With `trust_unread`, filters that cannot be read are taken to be harmless.
  SeccompCheck(const Target& target, bool trust_unread) : target_(target), trust_unread_(trust_unread) {}

  static bool is_confined(pid_t thread);
  // The thread is stopped. Throws Error.
  void check(pid_t thread);
  // The calls that the agent must avoid, by the filters seen so far.
  [[nodiscard]] syscalls::SyscallSet forbidden() const { return forbidden_; }
  // How many filters each thread has that were read.
  [[nodiscard]] uint64_t filters_read() const { return fewest_read_.value_or(0); }

 private:
  const Target& target_;
  bool trust_unread_;
  std::set<std::string> harmless_;
  std::optional<uint64_t> fewest_read_;
  syscalls::SyscallSet forbidden_ = 0;
};

}  // namespace tinyprof::runner::attach
