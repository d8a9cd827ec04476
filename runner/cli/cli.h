// The one definition of tinyprof-run's flags. --help, the manual page and the completions all come from it.
#pragma once

#include <optional>

#include "runner/plan/options.h"

namespace CLI {
class App;
}

namespace tinyprof::runner {

// Parsing with `app` then fills `options`.
void define_flags(CLI::App& app, Options& options);

// Gives an exit status if there is nothing more to do: after --help, --version or a usage error.
std::optional<int> parse_command_line(int argc, char** argv, Options& options);

}  // namespace tinyprof::runner
