#include "runner/supervise/unmeasured.h"

#include <fcntl.h>

#include <fstream>

#include "runner/base/exit_status.h"
#include "runner/supervise/supervisor.h"

namespace tinyprof::runner {

UnmeasuredResult run_unmeasured(const Command& command, const std::filesystem::path& out,
                                const std::filesystem::path& err, Duration grace, const InheritedState& inherited) {
  const Fd no_input(open("/dev/null", O_RDONLY | O_CLOEXEC));  // The runner's is for the measured command.
  HeldChild child(inherited, command, {no_input.get(), -1, -1});
  Supervisor supervisor(inherited, child, {.grace = grace, .interrupts_stop = true});
  if (const int error = supervisor.start({environment_of(command), out, err}); error != 0) {
    const SpawnFailure failure(command, error);
    std::ofstream(err, std::ios::app) << failure.reason << "\n";
    return {failure.status, 0};
  }
  const Outcome& outcome = supervisor.outcome();
  while (!outcome.exit_code && outcome.stop_signal == 0) supervisor.wait(no_deadline);
  if (outcome.stop_signal != 0) supervisor.stop();
  return {outcome.exit_code.value_or(exit_runner_failed), outcome.stop_signal};
}

}  // namespace tinyprof::runner
