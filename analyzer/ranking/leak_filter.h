// Takes known leaks out of profiles, and counts what it took.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analyzer/cli/command.h"
#include "analyzer/costs/profile.h"

namespace tinyprof::analyzer {

// Only the costs `leaked` and `held` change, in the stacks and in the totals.
class LeakFilter {
 public:
  // Reads the files of --suppressions. Throws Error, also if a flag of its own is of no use for any of `costs`.
  LeakFilter(const Invocation& invocation, std::span<const Cost> costs);

  // Suppresses, and then sets the runtime's blocks apart unless --runtime-leaks was given.
  void apply(const Ledger& ledger, Profile& profile);

  // These are of the first of the two costs that the report has.
  [[nodiscard]] bool has_suppressions() const { return !patterns_.empty(); }
  [[nodiscard]] ledger::Amount suppressed() const;
  [[nodiscard]] ledger::Amount runtime() const { return runtime_; }
  // The rows `suppression` and `runtime_blocks`, or a line of text for each of the two that took anything.
  void write(Output& out, Format format) const;

 private:
  void read(const std::string& path);
  void apply(const Ledger& ledger, Profile& profile, Cost cost);

  bool keeps_runtime_;
  std::vector<Cost> costs_;
  std::vector<std::string> patterns_;
  std::vector<ledger::Amount> suppressed_;  // By pattern.
  ledger::Amount runtime_;
};

}  // namespace tinyprof::analyzer
