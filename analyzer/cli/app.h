// tinyprof-analyze's command line, as CLI11 holds it.
#pragma once

#include <memory>

#include "analyzer/cli/command.h"

namespace CLI {
class App;
}

namespace tinyprof::analyzer {

// The exit status when there is no report.
inline constexpr int refused = 2;

// In the order of the help: the most needed first.
const std::vector<Subcommand>& all_commands();

// The parser with all its help, from which manual pages and completions are generated too.
std::unique_ptr<CLI::App> make_app();

// Parses, runs, and prints any error. Returns the exit status.
int run(int argc, const char* const* argv);

}  // namespace tinyprof::analyzer
