// `diff` and `check`. Each throws Error. See docs/regressions.md.
#pragma once

#include <map>

#include "analyzer/commands/compare/allowed_failures.h"
#include "analyzer/commands/compare/budget.h"
#include "analyzer/commands/compare/startup_results.h"
#include "analyzer/figures/query.h"

namespace tinyprof::analyzer {

struct Compared {
  std::vector<Cost> costs;
  // The user has named no costs. The peak of RSS is then compared too, and `lost` only if both sides know it.
  bool by_default = false;
};

struct DiffOptions {
  Query before;
  Query after;
  Compared compared;
  uint64_t max_functions = 0;
};
void diff_recordings(const DiffOptions& options, Output& out);
void diff_startups(const StartupResult& before, const StartupResult& after, Output& out);

struct CheckOptions {
  Query recording;
  std::map<Cost, uint64_t> limits;
  std::optional<uint64_t> rss_limit;
  std::optional<Budget> budget;
  std::optional<Query> baseline;
  Compared compared;     // With the baseline.
  double tolerance = 0;  // In percent.
  AllowedFailures allowed;

  // Whether anything is checked besides a budget.
  [[nodiscard]] bool measures() const { return !limits.empty() || rss_limit || baseline; }
  // Those that are compared or limited.
  [[nodiscard]] std::vector<Cost> costs() const;
};
// Both return the exit status.
int check_recording(const CheckOptions& options, Output& out);
int check_startup(const StartupResult& baseline, const StartupResult& now, double tolerance, Output& out);

}  // namespace tinyprof::analyzer
