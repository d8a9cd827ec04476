// Makes two process groups act as the one job that the shell believes it started.
//
// The shell knows the runner's group, which may also hold the rest of a pipeline or a calling script. The command has
// a group of its own. The terminal goes to whichever of the two last tried to use it; what it sends to one is passed
// to the other; and when the command is suspended, the runner suspends itself so that the shell sees it.
#pragma once

#include <termios.h>

#include <optional>

#include "runner/supervise/terminal_signal_relay.h"
#include "shared/base/fd.h"

namespace tinyprof::runner {

class JobControl {
 public:
  // With `expects_keyboard`, the command starts in the foreground unless others in the job are likely to need it.
  JobControl(pid_t group, bool expects_keyboard);
  JobControl(const JobControl&) = delete;
  JobControl& operator=(const JobControl&) = delete;
  ~JobControl() { command_ended(false); }

  // Deals with a signal that the runner received, if it is one of job control's.
  bool handle(const signalfd_siginfo& received);
  void command_stopped(int signal);
  void command_ended(bool by_signal);

  // Whether Ctrl-C was typed.
  [[nodiscard]] bool interrupted() const { return interrupted_; }
  [[nodiscard]] pid_t relay_pid() const { return relay_.pid(); }

 private:
  [[nodiscard]] pid_t foreground() const;
  void lend_terminal();
  void take_terminal_back();
  void terminal_signalled_command(int signal);
  void suspend(int signal, bool whole_group);
  void resume();
  bool orphan_command();

  pid_t group_;
  Fd terminal_;
  TerminalSignalRelay relay_;
  std::optional<termios> modes_;  // As they were when the command first had the terminal.
  bool wants_terminal_;
  bool suspending_ = false;  // The runner was told to suspend, and waits for the command to do so first.
  bool interrupted_ = false;
  bool ended_ = false;
};

// Ends the runner by SIGINT. A shell leaves a script or a loop on Ctrl-C only if its child died that way; it reports
// the same status, 130. Returns if no shell can be watching.
void die_of_interrupt();

}  // namespace tinyprof::runner
