#include "analyzer/commands/compare/allowed_failures.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include <algorithm>
#include <csignal>

namespace tinyprof::analyzer {
namespace {

constexpr int32_t signal_base = 128;
constexpr int32_t status_of_timeout = 124;  // As tinyprof-run and timeout(1) exit.

int32_t parse_exit_code(const std::string& text) {
  if (int32_t code = 0; absl::SimpleAtoi(text, &code) && code >= 0 && code <= UINT8_MAX) return code;
  if (absl::EqualsIgnoreCase(text, "timeout")) return status_of_timeout;
  for (int32_t signal = 0; signal < NSIG; ++signal) {
    const std::string name = signal_name(signal);
    if (absl::EqualsIgnoreCase(text, name) || absl::EqualsIgnoreCase("SIG" + text, name)) return signal_base + signal;
  }
  throw Error(
      "InvalidArgument",
      fmt::format("--allow-exit takes a status from 0 to 255, a signal such as SIGTERM, killed or timeout, not \"{}\"",
                  text));
}

std::string with_remedy(const std::string& fault, const Ending& ending) {
  const std::string value = ending.timed_out ? "timeout"
                            : ending.signal  ? signal_name(*ending.signal)
                                             : fmt::to_string(ending.exit_code.value_or(0));
  return fmt::format("{}; --allow-exit {} accepts that", fault, value);
}

}  // namespace

AllowedFailures::AllowedFailures(std::span<const std::string> endings, std::vector<std::string> reasons)
    : reasons_(std::move(reasons)) {
  for (const std::string& text : endings) exit_codes_.insert(parse_exit_code(text));
}

bool AllowedFailures::allows(const Ending& ending) const {
  // A command that timed out may well have exited with 0 when it was told to stop.
  if (ending.timed_out && exit_codes_.contains(status_of_timeout)) return true;
  if (ending.signal == 0) return exit_codes_.contains(signal_base);
  return ending.exit_code && exit_codes_.contains(*ending.exit_code) && (!ending.timed_out || ending.signal);
}

std::optional<std::string> AllowedFailures::fault_of(const Ending& ending, const Ending* baseline) const {
  if (allows(ending) || (!ending.is_abrupt() && !ending.exit_code)) return std::nullopt;
  if (ending.is_abrupt()) return with_remedy(ending.describe(), ending);
  const bool as_baseline = baseline != nullptr && baseline->exit_code && !baseline->is_abrupt();
  const int32_t expected = as_baseline ? baseline->exit_code.value_or(0) : 0;
  if (ending.exit_code == expected || (ending.exit_code == 0 && as_baseline && allows(*baseline))) return std::nullopt;
  return with_remedy(ending.describe() + (as_baseline ? fmt::format(", and the baseline's with {}", expected) : ""),
                     ending);
}

std::optional<std::string> AllowedFailures::fault_of_baseline(const Ending& ending) const {
  if (!ending.is_abrupt() || allows(ending)) return std::nullopt;
  return with_remedy("in the baseline, " + ending.describe(), ending);
}

std::set<std::string> AllowedFailures::missing_for(const Analysis& analysis, bool (*counts)(const Reason&)) const {
  std::set<std::string> missing;
  for (const Reason& reason : analysis.reasons()) {
    const auto names_it = [&](const std::string& given) {
      return absl::EqualsIgnoreCase(given, reason.name) ||
             (!reason.code.empty() && absl::EqualsIgnoreCase(given, reason.code));
    };
    if (counts(reason) && std::ranges::none_of(reasons_, names_it))
      missing.insert(reason.code.empty() ? reason.name : reason.code);
  }
  return missing;
}

}  // namespace tinyprof::analyzer
