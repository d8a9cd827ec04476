#include "agent/base/image.h"

#include <algorithm>

#include "agent/base/seccomp.h"

namespace tinyprof::agent {

constinit ImageState image;

namespace {

std::atomic<uint32_t> last_epoch{0};

}  // namespace

pid_t current_pid() {
  const auto pid = static_cast<pid_t>(guarded_syscall<Syscall::get_pid>());
  return pid > 0 ? pid : image.pid;
}

pid_t parent_pid() { return std::max(0, static_cast<pid_t>(guarded_syscall<Syscall::get_parent_pid>())); }

void note_seccomp_loss() {
  if (forbidden_calls() != 0 && image.first_ring != nullptr) image.first_ring->seccomp_loss.store(1);
}

void advance_epoch() { fork_guard.epoch.store(++last_epoch); }

void stop_recording() {
  process.mode.store(Mode::forward);
  process.connected.store(false);
  fork_guard.epoch.store(0);
}

}  // namespace tinyprof::agent
