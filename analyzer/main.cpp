// tinyprof-analyze: reports on a recording.
#include <csignal>

#include "analyzer/cli/app.h"

int main(int argc, char** argv) {
  // A closed pipe ends a report quietly, even under a parent that ignores the signal.
  std::signal(SIGPIPE, SIG_DFL);
  return tinyprof::analyzer::run(argc, argv);
}
