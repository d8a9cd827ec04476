#include "runner/catalog/setup.h"

#include <fmt/core.h>

#include <deque>
#include <fstream>

#include "runner/base/exit_status.h"
#include "runner/base/messages.h"
#include "runner/recording/recorder.h"
#include "runner/supervise/unmeasured.h"
#include "shared/base/text.h"

namespace tinyprof::runner {
namespace {

void show_end_of(const std::filesystem::path& log) {
  constexpr size_t shown_lines = 12;
  std::deque<std::string> end;
  std::ifstream file(log);
  for (std::string line; std::getline(file, line);) {
    end.push_back(line);
    if (end.size() > shown_lines) end.pop_front();
  }
  for (const std::string& line : end) complain("| " + line);
}

}  // namespace

int run_setup(const Options& options, const Plan& plan, const RecordingOutput& output,
              const InheritedState& inherited) {
  if (plan.setup.empty()) return 0;
  Receipt receipt = first_receipt(options, plan);
  output.write({receipt});
  const std::filesystem::path log = output.reset_file(file_names::setup_output);
  for (const auto& argv : plan.setup) {
    say("setting up: " + shell_command(argv));
    const auto [exit_code, stop_signal] =
        run_unmeasured({argv, plan.command.cwd, {}}, log, log, options.grace, inherited);
    if (exit_code == 0 && stop_signal == 0) continue;

    const std::string failure = stop_signal != 0 ? "the set-up was interrupted"
                                                 : fmt::format("the set-up failed with status {}: {}", exit_code,
                                                               shell_command(secrets_of(plan).masked(argv)));
    complain(failure);
    show_end_of(log);
    complain("nothing was measured; the set-up's output is in " + output.shown(file_names::setup_output).string());
    receipt.status = stop_signal != 0 ? Receipt::Status::stopped : Receipt::Status::exited;
    receipt.failure = failure;
    output.write({receipt});
    return stop_signal != 0 ? exit_signal_base + stop_signal : exit_runner_failed;
  }
  return 0;
}

}  // namespace tinyprof::runner
