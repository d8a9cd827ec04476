// Stops the target again and again, until it stands so that a piece of work can be done.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "runner/attach/pause.h"
#include "runner/attach/safe_moment.h"

namespace tinyprof::runner::attach {

// Every thread is stopped, and the program's list of modules is fresh.
struct Moment {
  Pause& pause;
  std::map<pid_t, Standing> threads;

  [[nodiscard]] std::vector<pid_t> where(const std::function<bool(const Standing&)>& holds) const;
};

struct Progress {
  bool done = false;
  // These run for a moment while the others stay. With none, all run for a while before the next try.
  std::vector<pid_t> in_the_way;
};

class MomentSeeker {
 public:
  MomentSeeker(const Target& target, Program& program) : target_(target), program_(program), walker_(target, program) {}

  // False if the work is not done when `give_up` first holds, which is asked between pauses. Throws Error.
  bool seek(const std::function<Progress(const Moment&)>& work, const std::function<bool()>& give_up);

  [[nodiscard]] Clock::duration longest_pause() const { return longest_pause_; }

 private:
  enum class Outcome : uint8_t { done, moving, standing, slow_to_stop };

  Outcome try_in_one_pause(const std::function<Progress(const Moment&)>& work, Clock::duration patience);
  void look(Moment& moment);

  const Target& target_;
  Program& program_;
  StackWalker walker_;
  Clock::duration longest_pause_{};
  size_t nudges_ = 0;
};

}  // namespace tinyprof::runner::attach
