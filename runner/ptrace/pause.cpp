#include "runner/ptrace/pause.h"

#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <thread>

#include "runner/base/exclusive_waits.h"
#include "shared/proc/process.h"

namespace tinyprof::runner::attach {

using namespace std::chrono_literals;

void as_tracer(const Target& target, const std::function<void()>& work) {
  const ExclusiveWaits waits;
  if (!waits) target.refuse("Busy", "tinyprof-run is holding a process for another purpose");
  auto done = std::async(std::launch::async, [&] {
    prctl(PR_SET_TIMERSLACK, 1);
    work();
  });
  // An exec waits for the tracer to reap the other threads, while it holds a lock that PTRACE_SEIZE waits for.
  while (done.wait_for(200ms) != std::future_status::ready) {
    for (const pid_t thread : target.threads()) {
      if (thread != target.pid() && proc::thread_has_ended(thread)) waitpid(thread, nullptr, __WALL | WNOHANG);
    }
  }
  done.get();
}

std::optional<int> await_thread(pid_t thread, Clock::time_point deadline) {
  sigset_t child_signal;
  sigemptyset(&child_signal);
  sigaddset(&child_signal, SIGCHLD);
  // SIGCHLD is only a hint: it may go to another thread of ours.
  Clock::duration nap = 50us;
  for (bool timed_out = false;; nap = std::min<Clock::duration>(2 * nap, 5ms)) {
    // Only a stop is taken. The end of our own child is for its supervisor to find.
    siginfo_t info{};
    const bool is_gone = waitid(P_PID, thread, &info, WSTOPPED | __WALL | WNOHANG) != 0;
    if (info.si_pid != 0) return W_STOPCODE(info.si_status);
    // The end of a main thread is not reported while others live.
    if (is_gone || (timed_out && proc::thread_has_ended(thread))) return 0;
    const auto left = std::min(deadline - Clock::now(), nap);
    if (left <= 0ns) return std::nullopt;
    const timespec timeout{0, left / 1ns};
    timed_out = sigtimedwait(&child_signal, nullptr, &timeout) < 0;
  }
}

Pause::~Pause() {
  release_stopped(0);
  // Only a stopped thread can be let go, and only then can its interrupted call be restarted.
  const auto deadline = Clock::now() + 5s;
  while (!threads_.empty() && Clock::now() < deadline) {
    std::vector<pid_t> late;
    late.reserve(threads_.size());
    for (const auto& [id, thread] : threads_) late.push_back(id);
    const auto soon = Clock::now() + 200us;
    for (const pid_t id : late) await_stop(id, soon);
    release_stopped(0);
  }
}

bool Pause::seize_new_threads() {
  bool any = false;
  for (const pid_t id : target_.threads()) {
    if (threads_.contains(id)) continue;
    if (ptrace(PTRACE_SEIZE, id, 0, PTRACE_O_TRACESYSGOOD) != 0) {
      if (proc::thread_has_ended(id)) continue;
      if (target_.image_is_gone()) target_.refuse_as_gone();
      target_.refuse_as_untraceable(id);
    }
    ptrace(PTRACE_INTERRUPT, id, 0, 0);
    threads_[id] = {};
    any = true;
  }
  return any;
}

// A thread that has ended is forgotten.
bool Pause::await_stop(pid_t id, Clock::time_point deadline) {
  for (;;) {
    const std::optional<int> status = await_thread(id, deadline);
    if (!status) return false;
    std::optional<Registers> registers = WIFSTOPPED(*status) ? Registers::of(id) : std::nullopt;
    if (!registers) {
      threads_.erase(id);
      return true;
    }
    if (*status >> 16 == PTRACE_EVENT_STOP) {
      const bool suspended = WSTOPSIG(*status) != SIGTRAP;
      if (!suspended && registers->restart_if_interrupted()) registers->store(id);
      threads_[id] = {registers, suspended};
      return true;
    }
    // A signal of the program's own. It is delivered, and the thread stops at the start of its handler.
    ptrace(PTRACE_INTERRUPT, id, 0, 0);
    ptrace(PTRACE_CONT, id, 0, WSTOPSIG(*status));
  }
}

bool Pause::stop_all(Clock::time_point deadline) {
  holds_all_ = false;
  seize_new_threads();
  // A thread may start another until it has stopped.
  do {
    std::vector<pid_t> running;
    for (const auto& [id, thread] : threads_) {
      if (!thread.registers) running.push_back(id);
    }
    for (const pid_t id : running) {
      if (!await_stop(id, deadline)) return false;
    }
  } while (seize_new_threads());
  if (threads_.empty() || target_.image_is_gone()) target_.refuse_as_gone();
  return holds_all_ = true;
}

bool Pause::resume_briefly(std::span<const pid_t> threads, std::chrono::microseconds time, Clock::time_point deadline) {
  for (const pid_t id : threads) {
    threads_.at(id).registers.reset();
    ptrace(PTRACE_CONT, id, 0, 0);
  }
  std::this_thread::sleep_for(time);
  for (const pid_t id : threads) ptrace(PTRACE_INTERRUPT, id, 0, 0);
  return stop_all(deadline);
}

void Pause::release_all_but(pid_t thread) {
  holds_all_ = false;
  release_stopped(thread);
}

void Pause::release_stopped(pid_t except) {
  std::erase_if(threads_, [except](const auto& entry) {
    const auto& [id, thread] = entry;
    if (id == except || !thread.registers) return false;
    // If it was killed meanwhile, its parent hears of that when the tracer's thread ends.
    ptrace(PTRACE_DETACH, id, 0, 0);
    return true;
  });
}

}  // namespace tinyprof::runner::attach
