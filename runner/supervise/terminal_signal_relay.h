// A terminal signals only its foreground process group. The relay is an idle process in the command's group that tells
// the runner what the terminal sent there. It has no exit signal, so a plain wait does not see it, and it ends with the
// runner.
#pragma once

#include <sys/signalfd.h>
#include <sys/types.h>

#include <optional>

namespace tinyprof::runner {

class TerminalSignalRelay {
 public:
  TerminalSignalRelay() = default;
  TerminalSignalRelay(const TerminalSignalRelay&) = delete;
  TerminalSignalRelay& operator=(const TerminalSignalRelay&) = delete;
  ~TerminalSignalRelay() { stop(); }

  // The caller's signals must be blocked.
  void start(pid_t group);
  // Returns when it has gone, having reported all that it saw.
  void stop();

  // 0 when there is none.
  [[nodiscard]] pid_t pid() const { return running_ ? pid_ : 0; }
  // The terminal's signal, if this one of the runner's is a report.
  [[nodiscard]] std::optional<int> report_in(const signalfd_siginfo& received) const;

 private:
  pid_t pid_ = 0;
  bool running_ = false;
};

}  // namespace tinyprof::runner
