#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "runner/base/exit_status.h"
#include "runner/base/messages.h"
#include "runner/catalog/artifacts.h"
#include "runner/catalog/setup.h"
#include "runner/modes/modes.h"
#include "runner/recording/closing_lines.h"
#include "runner/recording/recorder.h"
#include "runner/recording/stream_copy.h"
#include "shared/base/clock.h"
#include "shared/base/units.h"

namespace tinyprof::runner {
namespace {

// After a death by signal, the rest of the group is probably dying of it too.
constexpr uint64_t dying_group_ns = 250'000'000;

void announce_wait(const std::vector<proc::Process>& left, bool is_recording) {
  if (left.empty()) return;
  const std::string others = left.size() > 1 ? fmt::format(" and {} more", left.size() - 1) : "";
  say(fmt::format(
      "the command has ended; waiting for {} (pid {}){}, which it left running. Ctrl-C or --no-wait ends {}",
      left.front().name, left.front().pid, others, is_recording ? "the recording without waiting" : "the wait"));
}

uint64_t deadline_of(const Options& options, const Supervisor& supervisor) {
  return options.timeout ? supervisor.start_ns() + options.timeout->count() : no_deadline;
}

// A command that is being recorded, or was until a stop on request.
struct SupervisedRun {
  const RecordingOutput& output;
  Supervisor& supervisor;
  Recorder& recorder;
  ControlHandler& control;
};

// The runner is the command's parent, and whoever started it takes its end for the command's. So it stays.
void stop_recording(const SupervisedRun& run) {
  const RunReceipt& receipt = run.recorder.finish(run.supervisor, Receipt::Status::stopped);
  say("the recording has ended on request; the program runs on, and tinyprof-run waits for it");
  for (const std::string& line : closing_lines(receipt, run.output.name_to_read())) say(line);
  run.control.finish(run.recorder.pause_line());
}

// Sleeps until something happens or the deadline comes. A request is served first, while the run is known to go on.
void serve_and_wait(const SupervisedRun& run, uint64_t deadline_ns) {
  run.recorder.serve(run.control);
  if (run.control.stop_requested()) stop_recording(run);
  std::vector<pollfd> watched = run.control.watched();
  run.supervisor.watched = watched;
  run.supervisor.wait(std::min(deadline_ns, run.recorder.refresh_due_ns()));
  run.supervisor.watched = {};
  run.recorder.refresh();
}

Receipt::Status wait_for_end(const Options& options, const SupervisedRun& run) {
  Supervisor& supervisor = run.supervisor;
  const Outcome& outcome = supervisor.outcome();
  const uint64_t deadline = deadline_of(options, supervisor);
  std::optional<uint64_t> announce_at;
  while (!outcome.all_ended && !outcome.wait_interrupted && !(outcome.exit_code && options.no_wait)) {
    const uint64_t now = monotonic_ns();
    if (outcome.stop_signal != 0 || now >= deadline) {
      const bool timed_out = outcome.stop_signal == 0;
      supervisor.stop();
      return timed_out ? Receipt::Status::timed_out : Receipt::Status::stopped;
    }
    if (outcome.exit_code && !announce_at) announce_at = now + (outcome.fatal_signal != 0 ? dying_group_ns : 0);
    if (announce_at && now >= *announce_at) {
      announce_wait(supervisor.living(), !run.recorder.finished());
      announce_at = no_deadline;
    }
    serve_and_wait(run, std::min(deadline, announce_at.value_or(no_deadline)));
  }
  return outcome.ended_from_outside ? Receipt::Status::stopped : Receipt::Status::exited;
}

void say_how_it_ended(const Options& options, Receipt::Status status, const Outcome& outcome) {
  const char* signals = outcome.kill_sent ? "SIGTERM, then SIGKILL" : "SIGTERM";
  if (status == Receipt::Status::timed_out && options.timeout) {
    complain(fmt::format("timed out after {}; sent {}", format_duration(options.timeout->count()), signals));
  } else if (outcome.terminate_sent) {
    say(fmt::format("stopped on request; sent {}", signals));
  } else if (outcome.fatal_signal != 0 && outcome.fatal_signal != SIGINT && outcome.fatal_signal != SIGPIPE) {
    say(fmt::format("the command died of signal {} ({})", outcome.fatal_signal, strsignal(outcome.fatal_signal)));
  }
}

// A mistyped command should neither litter the folder nor cost an older recording.
std::optional<SpawnFailure> failure_not_worth_recording(const Options& options, const Plan& plan,
                                                        const std::filesystem::path& name) {
  std::error_code ignored;
  const bool wanted = options.capture || (!options.output.empty() && !(options.force && exists(name, ignored)));
  if (wanted || !plan.setup.empty()) return std::nullopt;
  const int error = find_program(plan.command).error;
  return error == 0 ? std::nullopt : std::optional(SpawnFailure(plan.command, error));
}

}  // namespace

int run_once(const Options& options, const Plan& plan) {
  folder_of(plan.command);
  std::shared_ptr<DetourPlanner> planner = check_pools(options, plan.command);
  if (!plan.setup.empty()) planner = nullptr;  // The set-up may build the program anew.
  const InheritedState inherited;
  HeldChild child(inherited, plan.command);

  const auto name = output_name(options.output, options.catalog.workload.value_or(plan.command.argv[0]), child.pid());
  if (const auto failure = failure_not_worth_recording(options, plan, name)) {
    complain(failure->reason);
    return failure->status;
  }
  const RecordingOutput output(name, if_taken(options.force));
  if (const int status = run_setup(options, plan, output, inherited); status != 0) return status;
  inherited.release_descriptors();

  Launch launch;
  launch.environment = environment_of(with_artifacts(options, plan.command, output));
  if (options.capture) {
    launch.stdout_file = output.reset_file(file_names::captured_stdout);
    launch.stderr_file = output.reset_file(file_names::captured_stderr);
  }
  ControlHandler control(output);
  Recorder recorder(options, plan, output, child.pid(), std::move(planner));
  Supervisor supervisor(inherited, child,
                        {.grace = options.grace, .expects_keyboard = inherited.has_terminal_to_itself()});
  if (const int error = recorder.start(supervisor, launch); error != 0) {
    const SpawnFailure failure(plan.command, error);
    if (options.capture) std::ofstream(launch.stderr_file) << failure.reason << "\n";
    complain(failure.reason);
    copy_to_stream(output, recorder.finish(supervisor, Receipt::Status::exited), 0);
    return failure.status;
  }

  const Receipt::Status status = wait_for_end(options, {output, supervisor, recorder, control});
  const bool stopped_earlier = recorder.finished();
  const RunReceipt& receipt = recorder.finish(supervisor, status);
  control.finish();
  say_how_it_ended(options, status, supervisor.outcome());
  if (!stopped_earlier) {
    for (const std::string& line : closing_lines(receipt, output.name_to_read())) say(line);
  }
  mention_own_ledger(options, output);
  const bool ran_its_course = status == Receipt::Status::exited && !supervisor.died_of_ctrl_c();
  const bool copied = copy_to_stream(output, receipt, ran_its_course ? deadline_of(options, supervisor) : 0);

  if (supervisor.died_of_ctrl_c()) die_of_interrupt();
  if (receipt.failure || recorder.missed_pool() || (!copied && ran_its_course)) return exit_runner_failed;
  return status == Receipt::Status::timed_out ? exit_timed_out
                                              : supervisor.outcome().exit_code.value_or(exit_runner_failed);
}

}  // namespace tinyprof::runner
