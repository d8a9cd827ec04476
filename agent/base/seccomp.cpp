#include "agent/base/seccomp.h"

#include <cerrno>

#include "shared/syscalls/inherited_filters.h"
#include "shared/syscalls/seccomp_filter.h"

namespace tinyprof::agent {
namespace {

using syscalls::set_of;
using syscalls::SyscallSet;

// Bounds a spin-wait to a few seconds, since the other thread may never finish, as after a longjmp out of a signal
// handler.
constexpr uint64_t max_spins = 1 << 26;

// The loader has made these to load the agent, so no inherited filter kills for them.
constexpr SyscallSet loaders_calls = set_of(Syscall::open_to_read, Syscall::read, Syscall::close);

std::atomic<SyscallSet> forbidden{0};
std::atomic<uint64_t> evaluated_filters{0};

// Between begin and end, no other thread installs a seccomp filter on this one (SECCOMP_FILTER_FLAG_TSYNC). Returns
// false if an installation is in progress and does not finish.
bool begin_syscalls() {
  for (uint64_t spins = 0; spins < max_spins && !self.installing_filter; ++spins) {
    if (self.syscall_depth == 0 && fork_guard.installing_filters.load() != 0) {
      arch::relax();
      continue;
    }
    ++fork_guard.syscalls_under_way;  // Ordered before the load below; install_filter does the reverse.
    if (self.syscall_depth != 0 || fork_guard.installing_filters.load() == 0) {
      ++self.syscall_depth;
      return true;
    }
    --fork_guard.syscalls_under_way;
  }
  return false;
}

void end_syscalls() {
  --self.syscall_depth;
  --fork_guard.syscalls_under_way;
}

// The inode of a namespace, found with only the system calls that the loader makes too. 0 if the link leads nowhere,
// and 1 if the kernel is too old to tell.
uint64_t namespace_behind(const char* link) {
  const long fd = guarded_syscall<Syscall::open_to_read>(link);
  if (fd < 0) return 0;
  char path[48];
  TextBuffer{path} << "/proc/self/fdinfo/" << static_cast<uint64_t>(fd);
  uint64_t inode = 1;
  syscalls::each_line_of(path, [&](const char* line) {
    if (const char* value = after_prefix(line, "ino:\t")) inode = take_number(value);
  });
  guarded_syscall<Syscall::close>(fd);
  return inode;
}

// Whether it is safe to fork a probe. It is if the parent has as many filters, since it forked this process under them,
// or if process 1 has: those are the container's, and are written for any program.
bool filters_allow_children(const syscalls::SeccompStatus& status) {
  for (const uint64_t pid : {status.parent, uint64_t{1}}) {
    char path[48];
    TextBuffer{path} << "/proc/" << pid << "/status";
    if (syscalls::read_seccomp_status(path).filters >= status.filters) return true;
  }
  return false;
}

}  // namespace

SyscallSet forbidden_calls() { return forbidden.load(); }
void set_forbidden_calls(SyscallSet calls) { forbidden.store(calls); }
void set_evaluated_filters(uint64_t count) { evaluated_filters.store(count); }

void pass_filters_on(protocol::Session& session) {
  session.filters = evaluated_filters.load();
  session.forbidden = forbidden.load();
}

bool children_leave_pid_namespace() {
  return namespace_behind("/proc/self/ns/pid_for_children") != namespace_behind("/proc/self/ns/pid");
}

bool evaluate_inherited_filters(const protocol::Session& session, bool trust_unread) {
  forbidden.store(session.forbidden & ~loaders_calls);
  syscalls::SeccompStatus status = syscalls::read_seccomp_status();
  if (!status.known)
    status.filters = session.filters == 0 && guarded_syscall<Syscall::get_seccomp_mode>() > 0 ? 1 : session.filters;
  evaluated_filters.store(status.filters);
  if (status.filters == 0) forbidden.store(0);
  if (status.filters > session.filters) {
    const bool can_try = may_call(Syscall::clone, Syscall::wait) && (trust_unread || filters_allow_children(status)) &&
                         !children_leave_pid_namespace();
    forbidden |= can_try ? syscalls::find_fatal_calls() : ~loaders_calls;
  }
  return syscalls::can_start_without(forbidden.load());
}

// The filter is read after the call, when the kernel has shown that it can be.
long install_filter(long number, const long (&arguments)[6], const void* program, bool on_all_threads) {
  self.installing_filter = true;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (on_all_threads) {
    ++fork_guard.installing_filters;
    for (uint64_t spins = 0; spins < max_spins && fork_guard.syscalls_under_way.load() > 0; ++spins) arch::relax();
  }
  const auto& [a, b, c, d, e, f] = arguments;
  const long result = raw_syscall(number, a, b, c, d, e, f);
  if (!failed(result)) {
    const auto* filter = static_cast<const sock_fprog*>(program);
    forbidden |= filter == nullptr ? ~SyscallSet{0} : syscalls::calls_forbidden_by({filter->filter, filter->len});
    ++evaluated_filters;
  }
  if (on_all_threads) --fork_guard.installing_filters;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  self.installing_filter = false;
  return result;
}

SignalsBlocked::SignalsBlocked() {
  // The kernel kills a thread that causes one of these while it is blocked. A sandbox's handler of SIGSYS may stand in
  // for the very call that a hook makes.
  uint64_t signals = ~0ULL;
  for (const int fault : {SIGSYS, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP}) signals &= ~(1ULL << (fault - 1));
  if (!begin_syscalls()) return;
  blocked_ = may_call(Syscall::block_signals, Syscall::restore_signals) &&
             syscalls::make_syscall(Syscall::block_signals,
                                    syscalls::arguments_of<Syscall::block_signals>(&signals, &previous_)) == 0;
  if (!blocked_) end_syscalls();
}

// Not checked again: a filter that was installed meanwhile applies only to another thread.
SignalsBlocked::~SignalsBlocked() {
  if (!blocked_) return;
  syscalls::make_syscall(Syscall::restore_signals, syscalls::arguments_of<Syscall::restore_signals>(&previous_));
  end_syscalls();
}

}  // namespace tinyprof::agent

long tinyprof::syscalls::syscall_unless_forbidden(Syscall call, const SyscallArguments& arguments) {
  if (!agent::may_call(call) || !agent::begin_syscalls()) return -EPERM;
  const long result = agent::may_call(call) ? make_syscall(call, arguments) : -EPERM;
  agent::end_syscalls();
  return result;
}
