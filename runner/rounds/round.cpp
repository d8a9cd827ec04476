#include "runner/rounds/round.h"

#include <fmt/format.h>

#include <cstring>

#include "runner/base/exit_status.h"
#include "runner/catalog/artifacts.h"
#include "runner/recording/closing_lines.h"
#include "runner/recording/recorder.h"
#include "runner/recording/stream_copy.h"
#include "runner/rounds/homes.h"
#include "shared/base/clock.h"
#include "shared/base/error.h"
#include "shared/base/units.h"

namespace tinyprof::runner {
namespace {

uint64_t from_now(Duration time) { return monotonic_ns() + time.count(); }

Command command_for_round(const RoundSettings& settings, const ScratchFolder& scratch) {
  const RoundsOptions& startup = settings.options.startup;
  std::vector<EnvironmentChange> changes = make_homes(startup, scratch);
  if (!startup.exit_after_variable.empty()) {
    const Duration stay = startup.settle + startup.idle + std::chrono::milliseconds(1500);
    changes.push_back({startup.exit_after_variable, std::to_string(stay / std::chrono::milliseconds(1))});
  }
  Command command = with_artifacts(settings.options, settings.plan.command, settings.output);
  command.environment.insert(command.environment.begin(), changes.begin(), changes.end());
  return command;
}

class Round {
 public:
  explicit Round(const RoundSettings& settings)
      : settings_(settings),
        startup_(settings.options.startup),
        command_(command_for_round(settings, scratch_)),
        milestones_(startup_),
        output_(startup_.ready_line.has_value()),
        child_(settings.inherited, command_, output_.childs_ends()),
        supervisor_(settings.inherited, child_, {.grace = settings.options.grace, .interrupts_stop = true}) {
    output_.close_childs_ends();
    output_.on_line = [this](const OutputLine& line) {
      return milestones_.read(line, static_cast<double>(monotonic_ns() - supervisor_.start_ns()) / 1e6);
    };
    supervisor_.watched = output_.watched();
    supervisor_.on_readable = [this] { failing_on_error([this] { output_.read_some(); }); };
    if (settings.options.capture) {
      output_.capture(settings.output.directory() / file_names::captured_stdout,
                      settings.output.directory() / file_names::captured_stderr);
    }
    if (settings.recorded) {
      recorder_ = std::make_unique<Recorder>(settings.options, settings.plan, settings.output, child_.pid());
      milestones_.on_first = [this](const std::string& name) { recorder_->mark(name); };
    }
  }

  RoundResult run() {
    if (start() && get_ready() && stay_for(startup_.settle, "while it settled") && measure_idle()) await_exit();
    end();
    for (const std::string& unmet : milestones_.unmet_expectations()) fail(unmet);
    if (failure_) {
      failure_->last_stream = output_.wrote_to_stderr() ? "standard error" : "standard output";
      failure_->last_lines = output_.last_lines();
      throw RoundFailure(*failure_);
    }
    result_.milestones = milestones_.all();
    result_.warm_cache_hit = milestones_.warm_cache_hit();
    return result_;
  }

 private:
  // Only the first failure is kept, since it causes the others. Always returns false.
  bool fail(const std::string& cause, int status = exit_runner_failed) {
    if (!failure_) failure_ = RoundFailure{cause, status};
    return false;
  }

  // The processes must be stopped whatever happens, so no exception may leave the round early.
  void failing_on_error(const std::function<void()>& action) {
    try {
      action();
    } catch (const Error& error) {
      fail(error.what());
    }
  }

  bool start() {
    const Launch launch{environment_of(command_), {}, {}};
    const int error = recorder_ ? recorder_->start(supervisor_, launch) : supervisor_.start(launch);
    if (error == 0) return true;
    const SpawnFailure failure(command_, error);
    return fail(failure.reason, failure.status);
  }

  // A launcher may end well and leave the program running.
  [[nodiscard]] bool has_ended() const { return outcome().all_ended || outcome().exit_code.value_or(0) != 0; }
  [[nodiscard]] const Outcome& outcome() const { return supervisor_.outcome(); }

  // Returns whether the round may go on.
  bool wait_until(uint64_t deadline_ns, const std::function<bool()>& done) {
    while (!failure_ && outcome().stop_signal == 0 && !has_ended() && !done() && monotonic_ns() < deadline_ns) {
      supervisor_.wait(std::min(deadline_ns, recorder_ ? recorder_->refresh_due_ns() : no_deadline));
      if (recorder_) recorder_->refresh();
    }
    if (outcome().stop_signal != 0) fail("interrupted", exit_signal_base + outcome().stop_signal);
    return !failure_;
  }

  bool fail_as_ended(const std::string& when) {
    const int signal = outcome().fatal_signal;
    const int status = outcome().exit_code.value_or(0);
    const std::string how = signal != 0 ? fmt::format("died of signal {} ({})", signal, strsignal(signal))
                                        : fmt::format("exited with status {}", status);
    return fail(fmt::format("the program {} {}", how, when), status != 0 ? status : exit_runner_failed);
  }

  bool get_ready() {
    const Duration timeout = settings_.options.timeout.value_or(default_ready_timeout);
    if (!wait_until(supervisor_.start_ns() + timeout.count(), [this] { return milestones_.ready(); })) return false;
    if (has_ended()) failing_on_error([this] { output_.read_rest(); });
    if (milestones_.ready()) return true;
    if (has_ended()) return fail_as_ended("before it was ready: " + milestones_.awaited());
    timed_out_ = true;
    return fail(fmt::format("timed out after {}: {}", format_duration(timeout.count()), milestones_.awaited()),
                exit_timed_out);
  }

  bool stay_for(Duration time, const std::string& when) {
    if (!wait_until(from_now(time), [] { return false; })) return false;
    return !has_ended() || fail_as_ended(when + "; it must run until --settle and --idle have passed");
  }

  bool measure_idle() {
    const std::vector<proc::Process> living = supervisor_.living();
    const std::optional<proc::Process> program = real_program(living, startup_.process);
    if (!program && (startup_.process.empty() || living.empty())) return fail("the program ended while it settled");
    if (!program) {
      std::vector<std::string> names;
      names.reserve(living.size());
      for (const proc::Process& process : living) names.push_back(process.name);
      return fail(fmt::format("no process is called '{}'; running are {}", startup_.process, fmt::join(names, ", ")));
    }
    result_.pid = program->pid;
    result_.other_processes = living.size() - 1;

    const uint64_t start_ns = monotonic_ns();
    const std::optional<uint64_t> cpu_before = proc::cpu_time_ns(program->pid);
    if (!stay_for(startup_.idle, "while it was idle")) return false;
    const std::optional<uint64_t> cpu_after = proc::cpu_time_ns(program->pid);
    const auto elapsed_ns = static_cast<double>(monotonic_ns() - start_ns);

    const auto pages = proc::read_rollup(program->pid);
    const auto descriptors = proc::descriptors_of(program->pid);
    if (startup_.mappings) result_.mappings = proc::read_smaps(program->pid).value_or(result_.mappings);
    result_.executable = proc::executable_of(program->pid);
    // Last, to show that all the rest came from a living process.
    const std::optional<proc::Process> now = proc::read_process(program->pid);
    const std::string label = fmt::format("{} (pid {})", program->name, program->pid);
    if (!now || now->ended || !cpu_before || !cpu_after) return fail(label + " ended while it was idle");
    if (!pages || !descriptors) return fail("the kernel does not let this user read the memory figures of " + label);

    result_.name = now->name;
    result_.threads = now->threads;
    result_.idle_seconds = elapsed_ns / 1e9;
    result_.idle_cpu_percent = static_cast<double>(*cpu_after - *cpu_before) / elapsed_ns * 100;
    result_.pages = *pages;
    result_.descriptors = descriptors->size();
    return true;
  }

  void await_exit() {
    if (!wait_until(from_now(settings_.exit_wait), [] { return false; })) return;
    result_.exited_by_itself = outcome().all_ended;
    if (outcome().exit_code.value_or(0) != 0) fail_as_ended("after it was measured");
  }

  void end() {
    supervisor_.stop();
    failing_on_error([this] { output_.read_rest(); });
    if (outcome().stop_signal != 0) fail("interrupted", exit_signal_base + outcome().stop_signal);
    if (!recorder_) return;
    const Receipt::Status status = timed_out_                 ? Receipt::Status::timed_out
                                   : outcome().terminate_sent ? Receipt::Status::stopped
                                                              : Receipt::Status::exited;
    const RunReceipt& receipt = recorder_->finish(supervisor_, status);
    if (receipt.failure) fail(*receipt.failure);
    if (!copy_to_stream(settings_.output, receipt, failure_ ? 0 : no_deadline)) fail("its ledger was not read");
    result_.closing_lines = closing_lines(receipt, settings_.output.name_to_read());
  }

  const RoundSettings& settings_;
  const RoundsOptions& startup_;
  ScratchFolder scratch_;
  Command command_;
  Milestones milestones_;
  OutputReader output_;
  HeldChild child_;
  Supervisor supervisor_;
  std::unique_ptr<Recorder> recorder_;
  std::optional<RoundFailure> failure_;
  bool timed_out_ = false;
  RoundResult result_;
};

}  // namespace

RoundResult run_round(const RoundSettings& settings) {
  try {
    return Round(settings).run();
  } catch (const Error& error) {
    throw RoundFailure{error.what(), exit_runner_failed};
  }
}

}  // namespace tinyprof::runner
