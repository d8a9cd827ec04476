// Stops the target repeatedly until it is at a safe point: one at which a given piece of work can be done.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "runner/attach/safety_rules.h"
#include "runner/ptrace/pause.h"

namespace tinyprof::runner::attach {

// The process while all its threads are stopped. Its list of modules is up to date.
struct StoppedProcess {
  Pause& pause;
  std::map<pid_t, ThreadState> threads;

  [[nodiscard]] std::vector<pid_t> where(const std::function<bool(const ThreadState&)>& holds) const;
};

struct Attempt {
  bool done = false;
  // The threads that prevent the work. They are resumed briefly while the others stay stopped. If there are none, all
  // threads run for a while before the next try.
  std::vector<pid_t> threads_to_resume;
};

class SafePointFinder {
 public:
  SafePointFinder(const Target& target, LoadedModules& loaded)
      : target_(target), loaded_(loaded), walker_(target, loaded) {}

  // False if the work is not done when `give_up` first holds, which is asked between pauses. Throws Error.
  bool seek(const std::function<Attempt(const StoppedProcess&)>& work, const std::function<bool()>& give_up);

  [[nodiscard]] Clock::duration longest_pause() const { return longest_pause_; }

 private:
  enum class Outcome : uint8_t { done, moving, standing, slow_to_stop };

  Outcome try_in_one_pause(const std::function<Attempt(const StoppedProcess&)>& work, Clock::duration stop_timeout);
  void look(StoppedProcess& stopped);

  const Target& target_;
  LoadedModules& loaded_;
  StackWalker walker_;
  Clock::duration longest_pause_{};
  size_t resumes_ = 0;
};

}  // namespace tinyprof::runner::attach
