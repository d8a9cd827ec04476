#include <exception>

#include "runner/cli.h"
#include "runner/messages.h"
#include "runner/run.h"
#include "runner/supervise/inheritance.h"

int main(int argc, char** argv) {
  using namespace tinyprof::runner;
  occupy_standard_descriptors();
  try {
    Options options;
    if (const auto status = parse_command_line(argc, argv, options)) return *status;
    return run(options);
  } catch (const std::exception& error) {
    complain(error.what());
    return exit_runner_failed;
  }
}
