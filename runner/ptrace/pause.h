// Holds the target's threads still, by ptrace, and lets them go as they were.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <span>

#include "runner/ptrace/arch.h"
#include "runner/ptrace/target.h"

namespace tinyprof::runner::attach {

using Clock = std::chrono::steady_clock;

// Runs `work` on a new thread, whose end makes the kernel drop every tracee that could not be let go. A Pause lives
// only in there. SIGCHLD should be blocked in all threads.
void as_tracer(const Target& target, const std::function<void()>& work);

// The status of a traced thread's next stop, or 0 if it has ended. None if the deadline comes first.
std::optional<int> await_thread(pid_t thread, Clock::time_point deadline);

class Pause {
 public:
  struct Thread {
    std::optional<Registers> registers;  // None while it runs.
    bool suspended = false;              // By job control, which it must stay.
  };

  explicit Pause(const Target& target) : target_(target) {}
  Pause(const Pause&) = delete;
  ~Pause();

  // False if some thread has not stopped by then, as one that waits for a disk. Throws Error.
  bool stop_all(Clock::time_point deadline);
  // Lets these threads run for a moment. False as above.
  bool resume_briefly(std::span<const pid_t> threads, std::chrono::microseconds time, Clock::time_point deadline);
  // For when the one thread that was made to run waits for another.
  void release_all_but(pid_t thread);

  [[nodiscard]] bool holds_all() const { return holds_all_; }
  [[nodiscard]] const std::map<pid_t, Thread>& threads() const { return threads_; }

 private:
  bool seize_new_threads();
  bool await_stop(pid_t thread, Clock::time_point deadline);
  void release_stopped(pid_t except);

  const Target& target_;
  std::map<pid_t, Thread> threads_;
  bool holds_all_ = false;
};

}  // namespace tinyprof::runner::attach
