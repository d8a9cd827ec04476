#include "runner/attach/safe_point_finder.h"

#include <algorithm>
#include <thread>

namespace tinyprof::runner::attach {

using namespace std::chrono_literals;

std::vector<pid_t> StoppedProcess::where(const std::function<bool(const ThreadState&)>& holds) const {
  std::vector<pid_t> found;
  for (const auto& [id, thread] : threads) {
    if (holds(thread)) found.push_back(id);
  }
  return found;
}

void SafePointFinder::look(StoppedProcess& stopped) {
  loaded_.refresh();
  walker_.refresh();
  const auto& paused = stopped.pause.threads();
  std::erase_if(stopped.threads, [&](const auto& entry) { return !paused.contains(entry.first); });
  for (const auto& [id, thread] : paused) {
    if (thread.registers && !stopped.threads.contains(id))
      stopped.threads[id] = {*thread.registers, walker_.walk(*thread.registers)};
  }
}

SafePointFinder::Outcome SafePointFinder::try_in_one_pause(const std::function<Attempt(const StoppedProcess&)>& work,
                                                           Clock::duration stop_timeout) {
  constexpr size_t resumed_at_once = 2;
  Pause pause(target_);
  StoppedProcess stopped{pause, {}};
  if (!pause.stop_all(Clock::now() + stop_timeout)) return Outcome::slow_to_stop;
  for (const auto deadline = Clock::now() + 10ms;;) {
    look(stopped);
    auto [done, resumed] = work(stopped);
    if (done) return Outcome::done;
    if (!pause.holds_all()) return Outcome::moving;
    std::erase_if(resumed, [&](pid_t id) {
      return stopped.threads.at(id).registers.is_blocked() || pause.threads().at(id).suspended;
    });
    if (resumed.empty()) return Outcome::standing;
    if (Clock::now() > deadline) return Outcome::moving;

    // The threads take turns and run for varying times, so that a loop in the program cannot keep stopping at one
    // place.
    std::rotate(resumed.begin(), resumed.begin() + static_cast<long>(++resumes_ % resumed.size()), resumed.end());
    resumed.resize(std::min(resumed.size(), resumed_at_once));
    for (const pid_t id : resumed) stopped.threads.erase(id);
    if (!pause.resume_briefly(resumed, 40us * (1 << resumes_ % 5), Clock::now() + stop_timeout))
      return Outcome::slow_to_stop;
  }
}

bool SafePointFinder::seek(const std::function<Attempt(const StoppedProcess&)>& work,
                           const std::function<bool()>& give_up) {
  Clock::duration stop_timeout = 25ms;
  Clock::duration rest = 1ms;
  do {
    Outcome outcome{};
    const auto start = Clock::now();
    as_tracer(target_, [&] { outcome = try_in_one_pause(work, stop_timeout); });
    const auto pause = Clock::now() - start;
    longest_pause_ = std::max(longest_pause_, outcome == Outcome::slow_to_stop ? std::min(pause, stop_timeout) : pause);
    if (outcome == Outcome::done) return true;
    if (outcome == Outcome::slow_to_stop) stop_timeout = std::min<Clock::duration>(2 * stop_timeout, 2s);
    // A stop restarts the timeout of some system calls. So the gaps between stops grow, to let such a wait end.
    if (outcome == Outcome::standing) rest = std::min<Clock::duration>(2 * rest, 2s);
    std::this_thread::sleep_for(std::max(rest, std::min(pause, stop_timeout)));
  } while (!give_up());
  return false;
}

}  // namespace tinyprof::runner::attach
