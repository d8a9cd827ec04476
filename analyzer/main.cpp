// tinyprof-analyze: reports on a recording.
#include <csignal>

#include "analyzer/cli/app.h"
#include "shared/base/out_of_memory.h"

int main(int argc, char** argv) {
  // A closed pipe ends a report quietly, even under a parent that ignores the signal.
  std::signal(SIGPIPE, SIG_DFL);
  tinyprof::prepare_for_out_of_memory(tinyprof::analyzer::refused);
  return tinyprof::analyzer::run(argc, argv);
}
