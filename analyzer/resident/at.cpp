#include "analyzer/resident/at.h"

#include "analyzer/replay/window.h"

namespace tinyprof::analyzer {

At At::parse(std::string_view text) {
  if (text == "peak") return peak();
  if (text == "exit") return exit();
  const Moment moment = parse_moment(text);
  if (const auto* name = std::get_if<std::string>(&moment)) return {.which = Which::mark, .name = *name};
  return {.which = Which::time, .time_ns = std::get<uint64_t>(moment)};
}

}  // namespace tinyprof::analyzer
