// The result of the rounds, as startup.json and as lines for a person.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runner/rounds/identity.h"
#include "runner/rounds/round.h"

namespace tinyprof::runner {

struct StartupReport {
  const Options& options;
  const Plan& plan;
  Identity identity;
  std::string ready_name;
  std::string status = "running";  // Then "complete" or "failed".
  std::optional<std::string> failure{};
  std::vector<RoundResult> runs{};
  std::optional<RoundResult> recorded_run{};  // Outside the medians.

  [[nodiscard]] std::string json() const;
  [[nodiscard]] std::string line_for(const RoundResult& run) const;
  [[nodiscard]] std::vector<std::string> table() const;
};

}  // namespace tinyprof::runner
