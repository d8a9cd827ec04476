// Finds out whether the target's seccomp filters would kill it for a system call of the loader or the agent.
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/types.h>

#include <cstdint>
#include <set>
#include <span>
#include <string>

#include "runner/attach/target.h"

namespace tinyprof::runner::attach {

// The filter's answer, a SECCOMP_RET_ value. The kernel has checked the program.
uint32_t run_filter(std::span<const sock_filter> program, const seccomp_data& call);

// Each thread has its own filters, and any of them may come to run a hook.
class SeccompCheck {
 public:
  // With `trust_unread`, filters that cannot be read are taken to be harmless.
  SeccompCheck(const Target& target, bool trust_unread) : target_(target), trust_unread_(trust_unread) {}

  static bool is_confined(pid_t thread);
  // The thread is stopped. Throws Error.
  void check(pid_t thread);

 private:
  const Target& target_;
  bool trust_unread_;
  std::set<std::string> harmless_;
};

}  // namespace tinyprof::runner::attach
