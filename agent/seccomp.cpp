#include "agent/seccomp.h"

#include <cerrno>

#include "shared/channel/inherited_filters.h"
#include "shared/channel/seccomp_filter.h"

namespace tinyprof::agent {
namespace {

using channel::CallSet;
using channel::set_of;

// A few seconds. What a thread waits for may never come, as after a longjmp out of a signal handler.
constexpr uint64_t max_spins = 1 << 26;

// The loader has made these to load the agent, so no inherited filter kills for them.
constexpr CallSet loaders_calls = set_of(OwnCall::open_to_read, OwnCall::read, OwnCall::close);

std::atomic<CallSet> forbidden{0};
std::atomic<uint64_t> judged_filters{0};

// Between these two, no other thread puts a filter on this one. False if a filter is being installed, and the wait
// for that is hopeless.
bool begin_own_calls() {
  for (uint64_t spins = 0; spins < max_spins && !self.installing_filter; ++spins) {
    if (self.own_call_depth == 0 && fork_guard.installing_filters.load() != 0) {
      channel::relax();
      continue;
    }
    ++fork_guard.calls_under_way;  // Ordered before the load below; install_filter does the reverse.
    if (self.own_call_depth != 0 || fork_guard.installing_filters.load() == 0) {
      ++self.own_call_depth;
      return true;
    }
    --fork_guard.calls_under_way;
  }
  return false;
}

void end_own_calls() {
  --self.own_call_depth;
  --fork_guard.calls_under_way;
}

// With the loader's calls alone. 0 if the link leads nowhere, and 1 if the kernel is too old to give the inode.
uint64_t namespace_behind(const char* link) {
  const long fd = own<OwnCall::open_to_read>(link);
  if (fd < 0) return 0;
  char path[48];
  TextBuffer{path} << "/proc/self/fdinfo/" << static_cast<uint64_t>(fd);
  uint64_t inode = 1;
  channel::each_line_of(path, [&](const char* line) {
    if (const char* value = channel::after_prefix(line, "ino:\t")) inode = channel::take_number(value);
  });
  own<OwnCall::close>(fd);
  return inode;
}

// The parent has made this process under as many filters. Those of a container's first process are the container's,
// which are written for programs of any kind.
bool filters_allow_children(const channel::SeccompStatus& status) {
  for (const uint64_t pid : {status.parent, uint64_t{1}}) {
    char path[48];
    TextBuffer{path} << "/proc/" << pid << "/status";
    if (channel::read_seccomp_status(path).filters >= status.filters) return true;
  }
  return false;
}

}  // namespace

CallSet forbidden_calls() { return forbidden.load(); }
void set_forbidden_calls(CallSet calls) { forbidden.store(calls); }

void hand_on_filters(channel::Session& session) {
  session.filters = judged_filters.load();
  session.forbidden = forbidden.load();
}

bool children_leave_pid_namespace() {
  return namespace_behind("/proc/self/ns/pid_for_children") != namespace_behind("/proc/self/ns/pid");
}

bool judge_inherited_filters(const channel::Session& session, bool trust_unread) {
  forbidden.store(session.forbidden & ~loaders_calls);
  channel::SeccompStatus status = channel::read_seccomp_status();
  if (!status.known)
    status.filters = session.filters == 0 && own<OwnCall::get_seccomp_mode>() > 0 ? 1 : session.filters;
  judged_filters.store(status.filters);
  if (status.filters == 0) forbidden.store(0);
  if (status.filters > session.filters) {
    const bool can_try = may_call(OwnCall::clone, OwnCall::wait) && (trust_unread || filters_allow_children(status)) &&
                         !children_leave_pid_namespace();
    forbidden |= can_try ? channel::find_fatal_calls() : ~loaders_calls;
  }
  return channel::can_start_without(forbidden.load());
}

// The filter is read after the call, when the kernel has shown that it can be.
long install_filter(long number, const long (&arguments)[6], const void* program, bool on_all_threads) {
  self.installing_filter = true;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (on_all_threads) {
    ++fork_guard.installing_filters;
    for (uint64_t spins = 0; spins < max_spins && fork_guard.calls_under_way.load() > 0; ++spins) channel::relax();
  }
  const auto& [a, b, c, d, e, f] = arguments;
  const long result = sys(number, a, b, c, d, e, f);
  if (!failed(result)) {
    const auto* filter = static_cast<const sock_fprog*>(program);
    forbidden |= filter == nullptr ? ~CallSet{0} : channel::calls_forbidden_by({filter->filter, filter->len});
    ++judged_filters;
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
  if (!begin_own_calls()) return;
  blocked_ = may_call(OwnCall::block_signals, OwnCall::restore_signals) &&
             channel::make_call(OwnCall::block_signals,
                                channel::arguments_of<OwnCall::block_signals>(&signals, &previous_)) == 0;
  if (!blocked_) end_own_calls();
}

// A filter that has come meanwhile is another thread's.
SignalsBlocked::~SignalsBlocked() {
  if (!blocked_) return;
  channel::make_call(OwnCall::restore_signals, channel::arguments_of<OwnCall::restore_signals>(&previous_));
  end_own_calls();
}

}  // namespace tinyprof::agent

long tinyprof::channel::call_unless_forbidden(OwnCall call, const CallArguments& arguments) {
  if (!agent::may_call(call) || !agent::begin_own_calls()) return -EPERM;
  const long result = agent::may_call(call) ? make_call(call, arguments) : -EPERM;
  agent::end_own_calls();
  return result;
}
