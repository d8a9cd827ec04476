// Takes known leaks out of profiles, and counts what it took.
#pragma once

#include <string>
#include <vector>

#include "analyzer/costs/accumulator.h"
#include "analyzer/render/output.h"

namespace tinyprof::analyzer {

struct LeakOptions {
  std::vector<std::string> suppression_files;
  bool runtime_leaks = false;  // The blocks that the runtime keeps to the end count as leaks too.
};

// Only the costs `leaked` and `held` change, in the stacks and in the totals.
class LeakFilter {
 public:
  // Reads the files. Throws Error.
  LeakFilter(const LeakOptions& options, std::span<const Cost> costs);

  // Suppresses, and then sets the runtime's blocks apart unless they are to count.
  void apply(const ReplayResult& ledger, Profile& profile);

  // These are of the first of the two costs that the report has.
  [[nodiscard]] bool has_suppressions() const { return !patterns_.empty(); }
  [[nodiscard]] ledger::Amount suppressed() const;
  [[nodiscard]] ledger::Amount runtime() const { return runtime_; }
  // The rows `suppression` and `runtime_blocks`, or a line of text for each of the two that took anything.
  void write(Output& out) const;

 private:
  void read(const std::string& path);
  void apply(const ReplayResult& ledger, Profile& profile, Cost cost);

  bool keeps_runtime_;
  std::vector<Cost> costs_;
  std::vector<std::string> patterns_;
  std::vector<ledger::Amount> suppressed_;  // By pattern.
  ledger::Amount runtime_;
};

}  // namespace tinyprof::analyzer
