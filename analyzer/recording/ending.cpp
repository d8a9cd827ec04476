#include "analyzer/recording/ending.h"

#include <cstring>

namespace tinyprof::analyzer {

std::string signal_name(int32_t signal) {
  if (signal == 0) return "killed";
  const char* abbreviation = sigabbrev_np(signal);
  return abbreviation != nullptr ? fmt::format("SIG{}", abbreviation) : fmt::format("SIG{}", signal);
}

std::string Ending::describe() const {
  if (signal == 0) return who + " ended without exiting, most likely of a signal";
  const std::string death = signal ? fmt::format("died of {} (signal {})", signal_name(*signal), *signal) : "";
  if (timed_out) return fmt::format("{} timed out{}{}", who, signal ? " and " : "", death);
  if (signal) return fmt::format("{} {}", who, death);
  return exit_code ? fmt::format("{} exited with status {}", who, *exit_code) : who + " ran on";
}

std::string Ending::notice() const {
  return fmt::format("{}: {}; the figures are those up to then", timed_out ? "timeout" : "killed", describe());
}

void Ending::add_fields(Row& row) const {
  row.number_or_null("exit_code", exit_code).flag("killed", signal.has_value());
  row.number_or_null("signal", signal == 0 ? std::nullopt : signal);
  if (signal && *signal > 0) row.word("signal_name", signal_name(*signal));
  row.flag("timed_out", timed_out);
}

}  // namespace tinyprof::analyzer
