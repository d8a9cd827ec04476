// Reads the startup.json of `tinyprof-run --rounds`, and pairs the figures of two.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/cli/command.h"

namespace tinyprof::analyzer {

struct StartupResult {
  struct Figure {
    double median = 0;
    double deviation = 0;  // The median distance of the rounds from their median: one slow round does not move it.
  };

  explicit StartupResult(const std::filesystem::path& file);  // Throws Error.

  std::string path;
  uint64_t rounds = 0;
  std::optional<std::string> failure;  // Why not every round was measured.
  std::map<std::string, Figure> milestones;
  std::map<std::string, Figure> idle;
};

// The results that two arguments name, as files or as folders that have a startup.json. None if both are recordings,
// or if they are folders and the flags ask about the heap. Throws Error for one of each kind.
std::optional<std::pair<StartupResult, StartupResult>> open_startup_results(const Invocation& invocation,
                                                                            std::string_view before,
                                                                            std::string_view after);

struct StartupChange {
  std::string name;
  bool is_milestone = false;
  std::optional<double> before;
  std::optional<double> after;
  double noise = 0;    // A smaller difference is no evidence of a change.
  bool gated = false;  // `check` judges it.

  [[nodiscard]] std::string text(std::optional<double> value) const;  // With its unit.
  void add_fields(Row& row) const;
};

// Milestones in the order in which they are reached, and then the idle figures.
std::vector<StartupChange> changes_between(const StartupResult& before, const StartupResult& after);

}  // namespace tinyprof::analyzer
