// Reads the startup.json of `tinyprof-run --rounds`, and pairs the figures of two.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/render/rows.h"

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

// Whether the file is a startup.json, under any name, and not a receipt or a ledger.
bool is_result_file(const std::filesystem::path& path);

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
