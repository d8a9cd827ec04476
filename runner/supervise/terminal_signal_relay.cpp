#include "runner/supervise/terminal_signal_relay.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace tinyprof::runner {
namespace {

// Carries the relay's reports to the runner, and the runner's request to stop. Pending signals are delivered lowest
// first, so that request never overtakes one from the terminal.
int message_signal() { return SIGRTMAX - 1; }

// Only system calls here: the runner has threads, and the fork did not go through libc.
[[noreturn]] void relay_signals(pid_t runner) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != runner) _exit(0);
  closefrom(0);
  sigset_t watched;
  sigemptyset(&watched);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTTIN, SIGTTOU, SIGWINCH, message_signal()}) {
    sigaddset(&watched, signal);
  }
  for (;;) {
    siginfo_t info{};
    const int signal = sigwaitinfo(&watched, &info);
    if (signal == message_signal() && info.si_pid == runner) _exit(0);
    // A shell that finds itself in the background sends its own group SIGTTIN.
    const bool from_terminal = signal > 0 && (info.si_code == SI_KERNEL || signal == SIGTTIN);
    if (from_terminal) sigqueue(runner, message_signal(), {.sival_int = signal});
  }
}

}  // namespace

void TerminalSignalRelay::start(pid_t group) {
  const pid_t runner = getpid();
  // A fork with no exit signal, which only a wait with __WCLONE sees.
  pid_ = static_cast<pid_t>(syscall(SYS_clone, 0, nullptr, nullptr, nullptr, 0));
  if (pid_ == 0) relay_signals(runner);
  running_ = pid_ > 0;
  if (running_) setpgid(pid_, group);
}

void TerminalSignalRelay::stop() {
  if (!running_) return;
  running_ = false;
  setpgid(pid_, pid_);  // Where nothing that is sent to the command's group stops it again.
  kill(pid_, SIGCONT);
  kill(pid_, message_signal());
  waitpid(pid_, nullptr, __WCLONE);
}

std::optional<int> TerminalSignalRelay::report_in(const signalfd_siginfo& received) const {
  const bool is_report = static_cast<int>(received.ssi_signo) == message_signal() && pid_ > 0 &&
                         static_cast<pid_t>(received.ssi_pid) == pid_;
  return is_report ? std::optional(received.ssi_int) : std::nullopt;
}

}  // namespace tinyprof::runner
