#include "agent/transport/fork_probe.h"

#include <utility>

#include "agent/arch/arch.h"
#include "agent/base/readable.h"
#include "agent/base/seccomp.h"
#include "agent/transport/connection.h"

namespace tinyprof::agent {
namespace {

// About 4 microseconds. The fastest fork takes ten times as long.
constexpr uint64_t cycles_without_fork = 12'000;

// A second mapping of the control block's first page. Null while a child is beginning its image.
std::atomic<const protocol::Control*> fork_marker{nullptr};
std::atomic_flag emptying_guard;

// A child may have mapped something else in its place.
bool is_present(const protocol::Control* marker) {
  return is_readable(reinterpret_cast<uint64_t>(marker)) && marker->settings.cookie == connection.settings.cookie;
}

bool map_fork_marker() {
  const long marker = guarded_syscall<Syscall::remap>(connection.control, 0, arch::page_size);
  if (failed(marker)) return false;
  if (guarded_syscall<Syscall::omit_from_fork>(marker, arch::page_size) != 0) {
    guarded_syscall<Syscall::unmap>(marker, arch::page_size);
    return false;
  }
  fork_marker.store(reinterpret_cast<const protocol::Control*>(marker));
  return true;
}

}  // namespace

bool guard_against_forks(bool is_fork) {
  // A child inherits the advice.
  if (!is_fork) process.probes_for_fork = guarded_syscall<Syscall::wipe_on_fork>(&fork_guard, sizeof fork_guard) != 0;
  return !process.probes_for_fork || map_fork_marker();
}

void remove_fork_marker() {
  const protocol::Control* marker = fork_marker.exchange(nullptr);
  if (is_present(marker)) guarded_syscall<Syscall::unmap>(marker, arch::page_size);
}

bool is_same_process() {
  const uint64_t now = stamps.cycles_or_zero();
  if ((now == 0 || now - self.same_process_at >= cycles_without_fork) && !is_present(fork_marker.load())) return false;
  self.same_process_at = now;
  return true;
}

bool empty_guard_if_forked() {
  if (!may_call(Syscall::test_address)) return false;
  if (is_same_process()) return true;
  while (emptying_guard.test_and_set()) arch::relax();
  if (const protocol::Control* marker = fork_marker.load(); marker != nullptr && !is_present(marker)) {
    fork_guard.empty();
    fork_marker.store(nullptr);
  }
  emptying_guard.clear();
  return true;
}

}  // namespace tinyprof::agent
