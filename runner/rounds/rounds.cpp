#include "runner/rounds/rounds.h"

#include <fmt/core.h>

#include "runner/base/messages.h"
#include "runner/catalog/setup.h"
#include "runner/rounds/startup_report.h"
#include "shared/base/error.h"
#include "shared/ledger/model/receipt.h"

namespace tinyprof::runner {
namespace {

void check_before_rounds(const RoundsOptions& startup, const Command& command) {
  folder_of(command);
  for (const std::filesystem::path& folder : {startup.data_dir, startup.cache_dir}) {
    std::error_code missing;
    if (!folder.empty() && !is_directory(folder, missing)) {
      throw Error("InvalidFolder", "there is no such folder to copy for each round", folder);
    }
  }
  const auto is_set = [&](const char* name) { return !variable_of(command, name).value_or("").empty(); };
  if (startup.needs_display && !is_set("DISPLAY") && !is_set("WAYLAND_DISPLAY")) {
    throw Error("NoDisplay", "neither DISPLAY nor WAYLAND_DISPLAY is set; try: xvfb-run -a tinyprof-run ...");
  }
}

class Rounds {
 public:
  Rounds(const RoundSettings& settings, StartupReport report) : settings_(settings), report_(std::move(report)) {}

  int run() {
    const Options& options = settings_.options;
    save();
    try {
      while (std::ssize(report_.runs) < options.startup.rounds) measure_one();
      if (options.preload || options.files || options.compiler_traces) record_one();
    } catch (const RoundFailure& failure) {
      report_failure(failure);
      return failure.status;
    }
    report_.status = "complete";
    save();
    for (const std::string& line : report_.table()) say(line);
    say("the result is in " + settings_.output.shown(file_names::startup).native());
    if (report_.recorded_run) {
      for (const std::string& line : report_.recorded_run->closing_lines) say(line);
    }
    return 0;
  }

 private:
  void save() const { settings_.output.folder().replace(std::string(file_names::startup), report_.json()); }

  void measure_one() {
    const RoundsOptions& startup = settings_.options.startup;
    label_ = fmt::format("round {} of {}", report_.runs.size() + 1, startup.rounds);
    RoundResult run = run_round(settings_);
    if (report_.runs.empty()) {
      report_.identity.add_file("measured_binary", run.executable);
      if (run.other_processes > 0 && startup.process.empty()) {
        say(fmt::format("measuring {}, one of {} processes; --process NAME picks another", run.name,
                        run.other_processes + 1));
      }
      // A server would otherwise be waited for in every round.
      if (!run.exited_by_itself && !startup.exit_wait && startup.exit_after_variable.empty()) settings_.exit_wait = {};
    } else if (run.executable.filename() != report_.runs.front().executable.filename()) {
      complain(fmt::format("{} measured {} where the first measured {}; a longer --settle or --process may help",
                           label_, run.name, report_.runs.front().name));
    }
    say(label_ + ": " + report_.line_for(run));
    report_.runs.push_back(std::move(run));
    save();
  }

  void record_one() {
    label_ = "the recorded round";
    settings_.recorded = true;
    const RoundResult& run = report_.recorded_run.emplace(run_round(settings_));
    say(label_ + ", outside the medians: " + report_.line_for(run));
  }

  void report_failure(const RoundFailure& failure) {
    const std::string cause = label_ + ": " + failure.cause;
    complain(cause);
    if (!failure.last_lines.empty()) complain("the end of its " + failure.last_stream + ":");
    for (const std::string& line : failure.last_lines) complain("| " + line);
    report_.status = "failed";
    report_.failure = cause;
    save();
    if (report_.runs.empty()) return;
    say("the finished rounds are in " + settings_.output.shown(file_names::startup).native());
  }

  RoundSettings settings_;
  StartupReport report_;
  std::string label_;  // Of the round under way.
};

}  // namespace

int run_rounds(const Options& options, const Plan& plan) try {
  const RoundsOptions& startup = options.startup;
  check_before_rounds(startup, plan.command);
  const std::string ready_name = Milestones(startup).ready_name();
  if (const int error = find_program(plan.command).error; error != 0 && plan.setup.empty()) {
    const SpawnFailure failure(plan.command, error);
    throw RoundFailure{failure.reason, failure.status};
  }

  const InheritedState inherited;
  Identity identity = identify(options, plan.command, inherited);  // Before the output makes a repository dirty.
  const RecordingOutput output(
      output_name(options.output, options.catalog.workload.value_or(plan.command.argv[0]), getpid()),
      if_taken(options.force));
  if (const int status = run_setup(options, plan, output, inherited); status != 0) return status;
  output.folder().remove(std::string(Receipt::file_name));  // The set-up's. Only a recorded round has one.
  identity.add_file("binary", find_program(plan.command).path);
  if (options.capture) {
    output.reset_file(file_names::captured_stdout);
    output.reset_file(file_names::captured_stderr);
  }
  inherited.release_descriptors();  // They would count among the program's.
  if (ready_name.empty()) say("start-up is not timed, as neither --ready nor --ready-line was given");

  const Duration exit_wait =
      startup.exit_wait.value_or(std::chrono::seconds(startup.exit_after_variable.empty() ? 2 : 5));
  return Rounds({options, plan, output, inherited, exit_wait}, {options, plan, std::move(identity), ready_name}).run();
} catch (const RoundFailure& failure) {
  complain(failure.cause);
  return failure.status;
}

}  // namespace tinyprof::runner
