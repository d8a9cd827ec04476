// What --allow-exit and --allow let `check` accept.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analyzer/recording/analysis.h"

namespace tinyprof::analyzer {

class AllowedFailures {
 public:
  AllowedFailures() = default;
  // The values of the two flags. Throws Error for an ending that names nothing.
  AllowedFailures(std::span<const std::string> endings, std::vector<std::string> reasons);

  // Why this ending fails the check, with the flag that would accept it.
  [[nodiscard]] std::optional<std::string> fault_of(const Ending& ending, const Ending* baseline) const;
  // A baseline may have any status, but must have run its course.
  [[nodiscard]] std::optional<std::string> fault_of_baseline(const Ending& ending) const;
  // What else --allow must name, for the reasons for which `counts` is true.
  [[nodiscard]] std::set<std::string> missing_for(const Analysis& analysis, bool (*counts)(const Reason&)) const;

 private:
  [[nodiscard]] bool allows(const Ending& ending) const;

  std::set<int32_t> exit_codes_;
  std::vector<std::string> reasons_;
};

}  // namespace tinyprof::analyzer
