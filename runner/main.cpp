#include <exception>

#include "runner/cli.h"
#include "runner/messages.h"
#include "runner/run.h"
#include "runner/supervise/inheritance.h"
#include "shared/support/out_of_memory.h"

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
