#include "runner/supervise/supervisor.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>

#include "runner/base/exclusive_waits.h"
#include "runner/base/messages.h"
#include "shared/base/error.h"

namespace tinyprof::runner {
namespace {

constexpr uint64_t ns_per_second = 1'000'000'000;

double seconds(const timeval& time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
}

bool is_interrupt(int signal) { return signal == SIGINT || signal == SIGQUIT || signal == SIGHUP; }

// A shell that execs the runner leaves it its children, as in `tinyprof-run ... 2> >(tee log)`.
std::vector<pid_t> children_other_than(pid_t command) {
  const pid_t self = getpid();
  // Where the kernel keeps this list, it spares the usual run a walk over /proc.
  if (proc::children_of(self) == std::vector{command}) return {};
  std::vector<pid_t> others;
  for (const proc::Process& process : proc::descendants_of(self, {&command, 1})) others.push_back(process.pid);
  return others;
}

}  // namespace

Supervisor::Supervisor(const InheritedState& inherited, HeldChild& child, const SupervisorOptions& options)
    : child_(child),
      options_(options),
      other_children_(children_other_than(child.pid())),
      signals_(signalfd(-1, &inherited.blocked(), SFD_NONBLOCK | SFD_CLOEXEC)),
      job_(child.pid(), options.expects_keyboard) {
  if (!signals_) throw_errno("SpawnFailed", "cannot watch signals");
  sigemptyset(&passed_on_);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

int Supervisor::start(const Launch& launch) {
  start_ns_ = monotonic_ns();
  const int error = child_.release(launch);
  if (error != 0) {
    job_.command_ended(false);
    outcome_.all_ended = true;
  }
  return error;
}

void Supervisor::wait(uint64_t deadline_ns) {
  std::vector<pollfd> fds(watched.begin(), watched.end());
  fds.push_back({signals_.get(), POLLIN, 0});
  const uint64_t left = deadline_ns - std::min(deadline_ns, monotonic_ns());
  const timespec timeout{static_cast<time_t>(left / ns_per_second), static_cast<long>(left % ns_per_second)};
  if (ppoll(fds.data(), fds.size(), &timeout, nullptr) <= 0) return;
  if (on_readable) on_readable();
  if (fds.back().revents == 0) return;
  read_signals();
  reap();
}

void Supervisor::read_signals() {
  signalfd_siginfo received{};
  while (read(signals_.get(), &received, sizeof received) == sizeof received) handle(received);
}

void Supervisor::handle(const signalfd_siginfo& received) {
  const int signal = static_cast<int>(received.ssi_signo);
  // The runner's own include SIGPIPE and SIGXFSZ for its writes.
  const bool own = received.ssi_code <= SI_USER && static_cast<pid_t>(received.ssi_pid) == getpid();
  if (signal == SIGCHLD || own || job_.handle(received)) return;

  if (signal == SIGTERM || (is_interrupt(signal) && options_.interrupts_stop)) {
    outcome_.stop_signal = signal;
  } else if (outcome_.exit_code) {
    outcome_.wait_interrupted |= is_interrupt(signal);
  } else if (signal != SIGXCPU) {  // That one is about the runner's own time.
    // Terminals and shells send these to a whole job. The rest are meant for one process, and could kill its workers.
    const bool to_group = is_interrupt(signal) || signal == SIGWINCH;
    kill(to_group ? -child_.pid() : child_.pid(), signal);
    if (received.ssi_code != SI_KERNEL) sigaddset(&passed_on_, signal);
  }
}

void Supervisor::reap() {
  const ExclusiveWaits waits(ExclusiveWaits::Purpose::reaping);
  if (!waits) return;
  int status = 0;
  rusage usage{};
  pid_t pid = 0;
  while ((pid = wait4(-1, &status, WNOHANG | WUNTRACED, &usage)) > 0) {
    if (WIFSTOPPED(status)) {
      if (pid == child_.pid() && !outcome_.exit_code) job_.command_stopped(WSTOPSIG(status));
    } else if (std::erase(other_children_, pid) == 0) {
      account(pid, status, usage);
    }
  }
  if (!outcome_.exit_code) return;
  // A descendant that has ended but is not reaped yet brings another SIGCHLD.
  outcome_.all_ended = pid < 0 || (!other_children_.empty() && proc::descendants_of(getpid(), other_children_).empty());
}

void Supervisor::account(pid_t pid, int status, const rusage& usage) {
  Receipt::Usage& total = outcome_.usage;
  total.user_s += seconds(usage.ru_utime);
  total.system_s += seconds(usage.ru_stime);
  total.maxrss_kib = std::max(total.maxrss_kib, usage.ru_maxrss);
  total.minor_page_faults += usage.ru_minflt;
  total.major_page_faults += usage.ru_majflt;
  total.voluntary_context_switches += usage.ru_nvcsw;
  total.involuntary_context_switches += usage.ru_nivcsw;

  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  auto end = signal != 0 ? proc::ExitStatus::killed(signal) : proc::ExitStatus::exited(WEXITSTATUS(status));
  end.peak_rss = static_cast<uint64_t>(usage.ru_maxrss) << 10;
  if (on_reaped) on_reaped(pid, end);
  if (pid != child_.pid() || outcome_.exit_code) return;

  outcome_.exit_code = end.code;
  outcome_.fatal_signal = signal;
  outcome_.ended_from_outside = signal != 0 && sigismember(&passed_on_, signal) == 1;
  job_.command_ended(signal != 0);
  read_signals();  // The relay's last reports.
}

std::vector<proc::Process> Supervisor::living() const {
  std::vector<proc::Process> processes = proc::descendants_of(getpid(), other_children_);
  std::erase_if(processes,
                [&](const proc::Process& process) { return process.ended || process.pid == job_.relay_pid(); });
  return processes;
}

bool Supervisor::signal_all(int signal) {
  const pid_t group = child_.pid();
  // Once the group is empty, its number may become someone else's.
  bool group_lives = !outcome_.exit_code;
  bool sent = false;
  for (const proc::Process& process : living()) {
    if (process.group == group) {
      group_lives = true;
    } else {
      sent |= kill(process.pid, signal) == 0;
    }
  }
  return (group_lives && kill(-group, signal) == 0) || sent;
}

void Supervisor::stop() {
  if (!outcome_.all_ended) reap();
  if (outcome_.all_ended) return;
  outcome_.terminate_sent = signal_all(SIGTERM);
  signal_all(SIGCONT);  // A suspended process would not see it.
  const uint64_t grace_end = monotonic_ns() + options_.grace.count();
  while (!outcome_.all_ended && monotonic_ns() < grace_end) wait(grace_end);

  // Repeated, as a process may fork between the listing and the signal. One that belongs to another user, or is stuck
  // in the kernel, is given up in the end.
  const uint64_t give_up = monotonic_ns() + 10 * ns_per_second;
  while (!outcome_.all_ended && monotonic_ns() < give_up) {
    outcome_.kill_sent |= signal_all(SIGKILL);
    wait(monotonic_ns() + ns_per_second / 20);
  }
  if (outcome_.all_ended) return;
  for (const proc::Process& process : living()) {
    complain("could not stop " + process.name + " (pid " + std::to_string(process.pid) + ")");
  }
}

}  // namespace tinyprof::runner
