#include "runner/scan/still_threads.h"

#include <thread>

#include "runner/base/own_filters.h"
#include "runner/ptrace/pause.h"
#include "shared/base/error.h"
#include "shared/proc/namespaces.h"
#include "shared/proc/process.h"

namespace tinyprof::runner {
namespace {

using namespace std::chrono_literals;
using attach::Clock;

constexpr auto longest_wait_for_stop = 3s;
constexpr auto longest_wait_for_moves = 200ms;

void read_facts(const proc::RemoteMemory& memory, const ProcessToHold& process, StillThread& thread) {
  thread.facts = memory.get<protocol::ThreadFacts>(thread.thread_pointer + process.thread_facts_offset)
                     .value_or(protocol::ThreadFacts{});
}

std::optional<StillThread> exiting_thread(const proc::RemoteMemory& memory, const ProcessToHold& process) {
  const auto frame = process.exit_frame == 0 ? std::nullopt : memory.get<protocol::ExitFrame>(process.exit_frame);
  if (!frame) return std::nullopt;
  StillThread thread{process.listed,
                     frame->thread_pointer,
                     frame->stack_pointer,
                     {std::begin(frame->registers), std::end(frame->registers)},
                     {},
                     frame->may_be_on_fiber != 0};
  read_facts(memory, process, thread);
  return thread;
}

std::vector<StillThread> threads_in(const attach::Pause& pause, const attach::Target& target,
                                    const ProcessToHold& process) {
  const std::optional<StillThread> exiting = exiting_thread(target.memory(), process);
  std::vector<StillThread> threads;
  for (const auto& [id, stopped] : pause.threads()) {
    const attach::Registers registers = stopped.registers.value_or(attach::Registers{});
    // The frame is a variable of that thread, close to its stack pointer. Threads of the kernel's share a thread
    // pointer.
    const bool is_exiting = exiting && registers.thread_pointer() == exiting->thread_pointer &&
                            process.exit_frame - registers.stack_pointer() < 64 << 10;
    StillThread& thread = threads.emplace_back(is_exiting ? *exiting : StillThread{});
    thread.id = id;
    if (is_exiting) continue;
    thread.thread_pointer = registers.thread_pointer();
    thread.lowest_live_address = registers.stack_pointer() - attach::red_zone_bytes;
    read_facts(target.memory(), process, thread);
  }
  return threads;
}

void stop_and_work(const attach::Target& target, const ProcessToHold& process,
                   const std::function<void(const std::vector<StillThread>&)>& work) {
  attach::Pause pause(target);
  const auto start = Clock::now();
  std::optional<Clock::time_point> first_stop;
  std::vector<pid_t> to_run;
  for (unsigned round = 1;; ++round) {
    // A thread in vfork cannot stop before its child has gone on, which may be waiting for the collector.
    for (bool stopped = pause.resume_briefly(to_run, to_run.empty() ? 0us : 20us, Clock::now() + 5ms); !stopped;
         stopped = pause.stop_all(Clock::now() + 5ms)) {
      if (Clock::now() > start + longest_wait_for_stop) {
        throw Error("NotStopped", "a thread did not stop, as happens while it waits for a disk");
      }
      process.catch_up();
    }
    if (!first_stop) first_stop = Clock::now();
    const bool caught_up = process.catch_up();
    std::vector<StillThread> threads = threads_in(pause, target, process);
    const auto is_moving = [](const StillThread& thread) { return thread.facts.moves_under_way != 0; };
    const bool is_settled = std::ranges::none_of(threads, is_moving);
    if (caught_up && (is_settled || Clock::now() > *first_stop + longest_wait_for_moves)) {
      for (StillThread& thread : threads) {
        if (thread.registers.empty()) thread.registers = attach::all_register_words(thread.id);
      }
      return work(threads);
    }
    if (Clock::now() > start + longest_wait_for_stop) throw Error("NotStopped", "a thread stayed inside munmap");
    // A thread that is moving a block may need a lock that any other holds.
    to_run.clear();
    for (const StillThread& thread : threads) {
      const bool is_suspended = pause.threads().at(thread.id).suspended;
      if (!is_suspended && (is_moving(thread) || round % 8 == 0)) to_run.push_back(thread.id);
    }
  }
}

// False if the process has other threads, or none waits in `_exit`.
bool work_on_only_thread(const ProcessToHold& process,
                         const std::function<void(const std::vector<StillThread>&)>& work) {
  if (process.exit_frame == 0 || proc::read_process(process.listed).value_or(proc::Process{}).threads > 1) return false;
  process.catch_up();
  // Where this cannot be read, `work` finds out why.
  const proc::RemoteMemory memory(proc::open(process.listed, "mem"));
  work({exiting_thread(memory, process).value_or(StillThread{.id = process.listed, .registers = {}, .facts = {}})});
  return true;
}

std::string why_not_stopped(const Error& error) {
  if (error.name() == "AlreadyTraced") return "its threads could not be stopped, as a debugger or strace is tracing it";
  if (error.name() == "ImageGone" || error.name() == "NoSuchProcess") return "it ended before the scan was over";
  if (error.name() == "PermissionDenied" || error.name() == "AttachFailed") {
    return "its threads could not be stopped, as ptrace is not permitted";
  }
  return error.cause();
}

}  // namespace

void with_still_threads(const ProcessToHold& process,
                        const std::function<void(const std::vector<StillThread>&)>& work) {
  if (work_on_only_thread(process, work)) return;
  try {
    if (process.pid != process.listed) {
      throw Error("NotStopped", "its threads could not be stopped, as /proc belongs to another pid namespace");
    }
    if (proc::is_gvisor())
      throw Error("NotStopped", "its threads could not be stopped, as gVisor's ptrace cannot do that");
    if (!own_filters_allow_ptrace()) {
      throw Error("NotStopped", "its threads could not be stopped, as a seccomp filter forbids ptrace");
    }
    const attach::Target target(process.pid);
    attach::as_tracer(target, [&] { stop_and_work(target, process, work); });
  } catch (const Error& error) {
    // A thread that has been joined is still listed for a moment.
    if (process.exit_frame != 0) std::this_thread::sleep_for(2ms);
    const bool was_refused = why_not_stopped(error).starts_with("its threads");
    if (!was_refused || !work_on_only_thread(process, work)) throw Error(error.name(), why_not_stopped(error));
  }
}

}  // namespace tinyprof::runner
