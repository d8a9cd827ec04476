// What the runner says. It all goes to standard error, as standard output belongs to the command.
#pragma once

#include <string_view>

namespace tinyprof::runner {

void set_quiet(bool quiet);

// Each writes one line, made safe for a terminal, and never fails: nobody may be listening.
void say(std::string_view line);       // Left out by --quiet.
void complain(std::string_view line);  // An error.

}  // namespace tinyprof::runner
