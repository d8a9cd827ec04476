// A terminal signals only its foreground group. The lookout is an idle process in the command's group that tells the
// runner what the terminal sent there. It is no child in wait's sense, and it ends with the runner.
#pragma once

#include <sys/signalfd.h>
#include <sys/types.h>

#include <optional>

namespace tinyprof::runner {

class Lookout {
 public:
  Lookout() = default;
  Lookout(const Lookout&) = delete;
  Lookout& operator=(const Lookout&) = delete;
  ~Lookout() { dismiss(); }

  // The caller's signals must be blocked.
  void post(pid_t group);
  // Returns when it has gone, having reported all that it saw.
  void dismiss();

  // 0 when there is none.
  [[nodiscard]] pid_t pid() const { return posted_ ? pid_ : 0; }
  // The terminal's signal, if this one of the runner's is a report.
  [[nodiscard]] std::optional<int> report_in(const signalfd_siginfo& received) const;

 private:
  pid_t pid_ = 0;
  bool posted_ = false;
};

}  // namespace tinyprof::runner
