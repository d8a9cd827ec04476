#include <exception>

#include "runner/base/exit_status.h"
#include "runner/base/messages.h"
#include "runner/cli/cli.h"
#include "runner/modes/modes.h"
#include "runner/supervise/inherited_state.h"
#include "shared/base/out_of_memory.h"

int main(int argc, char** argv) {
  using namespace tinyprof::runner;
  tinyprof::prepare_for_out_of_memory(exit_runner_failed);
  occupy_standard_descriptors();
  try {
    Options options;
    if (const auto status = parse_command_line(argc, argv, options)) return *status;
    return run(options);
  } catch (const std::exception& error) {
    complain(tinyprof::message_of(error));
    return exit_runner_failed;
  }
}
