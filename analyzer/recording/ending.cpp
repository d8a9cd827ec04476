#include "analyzer/recording/ending.h"

#include <cstring>

namespace tinyprof::analyzer {

std::string signal_name(int32_t signal) {
  if (signal == 0) return "killed";
  const char* abbreviation = sigabbrev_np(signal);
  return abbreviation != nullptr ? fmt::format("SIG{}", abbreviation) : fmt::format("SIG{}", signal);
}

std::string Ending::describe() const {
  if (oom_killed) return who + " was killed by the OOM killer";
  if (signal == 0) return who + " ended without exiting, most likely of a signal";
  const std::string death = signal ? fmt::format("died of {} (signal {})", signal_name(*signal), *signal) : "";
  if (timed_out) return fmt::format("{} timed out{}{}", who, signal ? " and " : "", death);
  if (signal) return fmt::format("{} {}", who, death);
  return exit_code ? fmt::format("{} exited with status {}", who, *exit_code) : who + " ran on";
}

std::string Ending::notice() const {
  std::string others;
  if (!others_oom_killed.empty()) {
    others = fmt::format("the OOM killer killed process {}", others_oom_killed.front());
    if (others_oom_killed.size() > 1) others += fmt::format(" and {} more", others_oom_killed.size() - 1);
    if (!is_abrupt()) return "killed: " + others;
    others.insert(0, ", and ");
  }
  return fmt::format("{}: {}{}; the figures are those up to then", timed_out ? "timeout" : "killed", describe(),
                     others);
}

void Ending::add_fields(Row& row) const {
  row.number_or_null("exit_code", exit_code).flag("killed", signal.has_value());
  row.number_or_null("signal", signal == 0 ? std::nullopt : signal);
  if (signal && *signal > 0) row.word("signal_name", signal_name(*signal));
  row.flag("timed_out", timed_out).flag("oom_killed", oom_killed).number("other_oom_kills", others_oom_killed.size());
}

}  // namespace tinyprof::analyzer
