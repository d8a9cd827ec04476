#include "runner/attach/moments.h"

#include <algorithm>
#include <thread>

namespace tinyprof::runner::attach {

using namespace std::chrono_literals;

std::vector<pid_t> Moment::where(const std::function<bool(const Standing&)>& holds) const {
  std::vector<pid_t> found;
  for (const auto& [id, thread] : threads) {
    if (holds(thread)) found.push_back(id);
  }
  return found;
}

void MomentSeeker::look(Moment& moment) {
  program_.refresh();
  walker_.refresh();
  const auto& stopped = moment.pause.threads();
  std::erase_if(moment.threads, [&](const auto& entry) { return !stopped.contains(entry.first); });
  for (const auto& [id, thread] : stopped) {
    if (thread.registers && !moment.threads.contains(id))
      moment.threads[id] = {*thread.registers, walker_.walk(*thread.registers)};
  }
}

MomentSeeker::Outcome MomentSeeker::try_in_one_pause(const std::function<Progress(const Moment&)>& work,
                                                     Clock::duration patience) {
  constexpr size_t nudged_at_once = 2;
  Pause pause(target_);
  Moment moment{pause, {}};
  if (!pause.stop_all(Clock::now() + patience)) return Outcome::slow_to_stop;
  for (const auto deadline = Clock::now() + 10ms;;) {
    look(moment);
    auto [done, nudged] = work(moment);
    if (done) return Outcome::done;
    if (!pause.holds_all()) return Outcome::moving;
    std::erase_if(nudged, [&](pid_t id) {
      return moment.threads.at(id).registers.is_blocked() || pause.threads().at(id).suspended;
    });
    if (nudged.empty()) return Outcome::standing;
    if (Clock::now() > deadline) return Outcome::moving;

    // Each in its turn, and for differing times, so that no loop of the program's is in step with this one.
    std::rotate(nudged.begin(), nudged.begin() + static_cast<long>(++nudges_ % nudged.size()), nudged.end());
    nudged.resize(std::min(nudged.size(), nudged_at_once));
    for (const pid_t id : nudged) moment.threads.erase(id);
    if (!pause.nudge(nudged, 40us * (1 << nudges_ % 5), Clock::now() + patience)) return Outcome::slow_to_stop;
  }
}

bool MomentSeeker::seek(const std::function<Progress(const Moment&)>& work, const std::function<bool()>& give_up) {
  Clock::duration patience = 25ms;
  Clock::duration rest = 1ms;
  do {
    Outcome outcome{};
    const auto start = Clock::now();
    as_tracer(target_, [&] { outcome = try_in_one_pause(work, patience); });
    const auto pause = Clock::now() - start;
    longest_pause_ = std::max(longest_pause_, outcome == Outcome::slow_to_stop ? std::min(pause, patience) : pause);
    if (outcome == Outcome::done) return true;
    if (outcome == Outcome::slow_to_stop) patience = std::min<Clock::duration>(2 * patience, 2s);
    // A stop starts some timeouts anew, so a program that waits gets ever longer to finish waiting.
    if (outcome == Outcome::standing) rest = std::min<Clock::duration>(2 * rest, 2s);
    std::this_thread::sleep_for(std::max(rest, std::min(pause, patience)));
  } while (!give_up());
  return false;
}

}  // namespace tinyprof::runner::attach
