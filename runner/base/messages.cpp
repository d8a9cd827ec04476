#include "runner/base/messages.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "shared/base/text.h"

namespace tinyprof::runner {
namespace {

bool is_quiet = false;

void write_line(std::string_view colour, std::string_view line) {
  const char* no_colour = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  const bool coloured = isatty(STDERR_FILENO) != 0 && (no_colour == nullptr || *no_colour == '\0') &&
                        terminal != nullptr && std::string_view(terminal) != "dumb";
  std::string text = coloured ? std::string(colour) + "tinyprof-run:\x1b[0m " : "tinyprof-run: ";
  text += terminal_safe(line) + "\n";
  (void)std::fputs(text.c_str(), stderr);
}

}  // namespace

void set_quiet(bool quiet) { is_quiet = quiet; }

void say(std::string_view line) {
  if (!is_quiet) write_line("\x1b[1m", line);
}

void complain(std::string_view line) { write_line("\x1b[1;31m", line); }

}  // namespace tinyprof::runner
