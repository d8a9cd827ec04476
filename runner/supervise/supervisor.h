// Watches over one command and all its descendants: reaps them, passes signals on, and stops them.
#pragma once

#include <poll.h>
#include <sys/resource.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "runner/plan/command.h"
#include "runner/supervise/held_child.h"
#include "runner/supervise/job_control.h"
#include "shared/base/clock.h"
#include "shared/ledger/model/receipt.h"
#include "shared/proc/process.h"

namespace tinyprof::runner {

constexpr uint64_t no_deadline = UINT64_MAX;

struct SupervisorOptions {
  Duration grace{};
  bool expects_keyboard = false;
  // SIGTERM to the runner always asks for a stop. With this, SIGINT, SIGQUIT and SIGHUP do too, and are not passed on.
  bool interrupts_stop = false;
};

// How it went, so far.
struct Outcome {
  std::optional<int> exit_code;  // The command's, once it has ended: 128 plus the signal for a death by signal.
  int fatal_signal = 0;
  bool ended_from_outside = false;  // The fatal signal was one that a process had sent to the runner.
  bool all_ended = false;
  int stop_signal = 0;            // The signal by which the runner was asked for a stop.
  bool wait_interrupted = false;  // An interrupt came when only descendants were left.
  bool terminate_sent = false;
  bool kill_sent = false;
  Receipt::Usage usage;
};

class Supervisor {
 public:
  // Children that the runner already has are not the command's, and are neither waited for nor stopped.
  Supervisor(const InheritedState& inherited, HeldChild& child, const SupervisorOptions& options);

  std::function<void(pid_t pid, proc::ExitStatus status)> on_reaped;
  // Every wait also wakes for these descriptors, and has them read by `on_readable`.
  std::span<pollfd> watched;
  std::function<void()> on_readable;

  // Gives the errno if the command could not be started.
  int start(const Launch& launch);
  // Sleeps until something happens or the monotonic clock reaches the deadline, and deals with it.
  void wait(uint64_t deadline_ns);
  // SIGTERM to the group and every other descendant, then SIGKILL to those that are left after the grace.
  void stop();

  [[nodiscard]] const Outcome& outcome() const { return outcome_; }
  [[nodiscard]] uint64_t start_ns() const { return start_ns_; }
  [[nodiscard]] bool died_of_ctrl_c() const { return job_.interrupted() && outcome_.fatal_signal == SIGINT; }
  [[nodiscard]] std::vector<proc::Process> living() const;

 private:
  void read_signals();
  void handle(const signalfd_siginfo& received);
  void reap();
  void account(pid_t pid, int status, const rusage& usage);
  bool signal_all(int signal);

  HeldChild& child_;
  SupervisorOptions options_;
  std::vector<pid_t> other_children_;
  Fd signals_;
  JobControl job_;
  sigset_t passed_on_{};
  uint64_t start_ns_ = 0;
  Outcome outcome_;
};

}  // namespace tinyprof::runner
