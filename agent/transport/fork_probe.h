// Notices a fork where the kernel will not empty the ForkGuard, as gVisor will not.
//
// The agent maps a marker page that a child does not inherit (MADV_DONTFORK), and looks for it with a system call. A
// vfork child shares the memory, and so rightly finds it. A fork takes time, so a thread that was in a hook a moment
// ago need not look.
#pragma once

namespace tinyprof::agent {

// Makes sure that a child of this image will know that it is one. False if the kernel offers neither way.
bool guard_against_forks(bool is_fork);
// For a detach.
void remove_fork_marker();

// These two are for when `process.probes_for_fork`.

// False if the caller may be in a forked child that has yet to begin its own image.
bool is_same_process();
// Does what the kernel would have done. False if a seccomp filter forbids finding out. Signals are blocked.
bool empty_guard_if_forked();

}  // namespace tinyprof::agent
