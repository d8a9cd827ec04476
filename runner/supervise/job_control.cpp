#include "runner/supervise/job_control.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

namespace tinyprof::runner {
namespace {

sigset_t only(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

// Lets a pending signal take its default action.
void let_through(int signal) {
  const sigset_t set = only(signal);
  pthread_sigmask(SIG_UNBLOCK, &set, nullptr);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
}

bool take_pending(int signal) {
  const sigset_t set = only(signal);
  const timespec now{};
  return sigtimedwait(&set, nullptr, &now) == signal;
}

bool asks_for_terminal(int signal) { return signal == SIGTTIN || signal == SIGTTOU; }

}  // namespace

JobControl::JobControl(pid_t group, bool expects_keyboard)
    : group_(group),
      terminal_(open("/dev/tty", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)),
      wants_terminal_(expects_keyboard) {
  if (!terminal_) return;
  relay_.start(group_);
  if (wants_terminal_) lend_terminal();
}

pid_t JobControl::foreground() const { return terminal_ ? tcgetpgrp(terminal_.get()) : -1; }

void JobControl::lend_terminal() {
  if (foreground() != getpgrp()) return;
  if (termios modes{}; !modes_ && tcgetattr(terminal_.get(), &modes) == 0) modes_ = modes;
  tcsetpgrp(terminal_.get(), group_);
}

// Takes the terminal only from the command's group or a dead one, never from the shell, which may hold it by now.
void JobControl::take_terminal_back() {
  const pid_t holder = foreground();
  const bool abandoned = holder > 0 && kill(-holder, 0) != 0 && errno == ESRCH;
  if (holder == group_ || abandoned) tcsetpgrp(terminal_.get(), getpgrp());
}

bool JobControl::handle(const signalfd_siginfo& received) {
  const int signal = static_cast<int>(received.ssi_signo);
  if (const auto reported = relay_.report_in(received)) {
    terminal_signalled_command(*reported);
  } else if (signal == SIGCONT) {
    resume();
  } else if (asks_for_terminal(signal) && (foreground() == group_ || foreground() == getpgrp())) {
    // Another part of the pipeline, such as a pager, wants its turn.
    wants_terminal_ = false;
    take_terminal_back();
    kill(0, SIGCONT);
  } else if (asks_for_terminal(signal) || signal == SIGTSTP) {
    suspending_ = true;
    if (ended_) {
      suspend(signal, false);
    } else {
      kill(-group_, signal);
    }
  } else {
    interrupted_ |= signal == SIGINT && received.ssi_code == SI_KERNEL;
    return false;
  }
  return true;
}

void JobControl::terminal_signalled_command(int signal) {
  if (asks_for_terminal(signal)) {
    // The command itself may not have stopped with the rest of its group.
    if (!ended_ && foreground() == getpgrp()) command_stopped(signal);
    return;
  }
  interrupted_ |= signal == SIGINT;
  // A calling script may die of this signal, and its shell then takes the terminal. So take it back before signalling.
  if (signal != SIGWINCH && getpgrp() != getpid()) take_terminal_back();
  kill(0, signal);
}

void JobControl::command_stopped(int signal) {
  const bool had_terminal = foreground() == group_;
  if (suspending_) {
    suspend(signal, false);
  } else if (asks_for_terminal(signal) && terminal_) {
    wants_terminal_ = true;
    if (had_terminal || foreground() == getpgrp()) {
      resume();
    } else {
      suspend(signal, true);
    }
  } else if (had_terminal) {
    suspend(signal, true);
  }
  // For any other stop the runner keeps running, since whoever stopped the command will continue only the command.
}

void JobControl::suspend(int signal, bool whole_group) {
  take_terminal_back();
  // Unlike SIGSTOP, these are dropped in a group that has no shell to continue it.
  const int own_signal = asks_for_terminal(signal) ? signal : SIGTSTP;
  kill(whole_group ? 0 : getpid(), own_signal);
  let_through(own_signal);
  const bool was_suspended = take_pending(SIGCONT);
  if (was_suspended || !asks_for_terminal(signal) || ended_ || orphan_command()) resume();
}

void JobControl::resume() {
  suspending_ = false;
  if (ended_) return;
  if (wants_terminal_) lend_terminal();
  kill(-group_, SIGCONT);
}

// The job has no shell left. Once the runner is out of the session, the kernel knows the same of the command's group,
// and fails its reads of the terminal where it would stop it.
bool JobControl::orphan_command() {
  const pid_t own_group = getpgrp();
  setpgid(0, group_);  // The leader of a group cannot start a session.
  if (setsid() >= 0) return true;
  setpgid(0, own_group);
  return false;
}

void JobControl::command_ended(bool by_signal) {
  if (ended_) return;
  ended_ = true;
  relay_.stop();
  take_terminal_back();
  // A shell does this after a death by signal, but it will see the runner exit.
  if (by_signal && modes_ && foreground() == getpgrp()) tcsetattr(terminal_.get(), TCSANOW, &*modes_);
}

void die_of_interrupt() {
  if (getsid(0) == getpid()) return;
  (void)raise(SIGINT);
  let_through(SIGINT);
}

}  // namespace tinyprof::runner
