// Takes known leaks out of profiles, and counts what it took.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "analyzer/attribution/suppression_file.h"
#include "analyzer/costs/accumulator.h"
#include "analyzer/costs/called_functions.h"
#include "analyzer/render/output.h"

namespace tinyprof::analyzer {

class SuppressionMatcher;

struct LeakOptions {
  std::vector<std::string> suppression_files;
  bool runtime_leaks = false;  // The blocks that the runtime keeps to the end count as leaks too.
};

// Only the costs that are is_suppressible change, in the stacks and in the totals. For `net` it is `held`, from which
// that is computed afterwards.
class LeakFilter {
 public:
  // Reads the files. Throws Error.
  LeakFilter(const LeakOptions& options, std::span<const Cost> costs);

  // Suppresses, and then sets the runtime's blocks apart from `leaked` and `held` unless they are to count. `called`
  // must have taken part in the replay if there are suppressions.
  void apply(const ReplayResult& ledger, const CalledFunctions& called, Profile& profile);
  // The same for the totals of images whose stacks are gone, to which no suppression can apply. Their `leaked` and
  // `held` have the runtime's blocks in them, unless they are 0.
  void apply(ledger::Amount runtime, Costs& totals);

  // Adds what a filter of the same rules and costs took out of another recording.
  void operator+=(const LeakFilter& other);

  [[nodiscard]] bool has_suppressions() const { return !rules_.empty(); }
  // These two are of the first of `leaked` and `held` that the report has, or else of `lost` or `reachable`.
  [[nodiscard]] ledger::Amount suppressed() const { return costs_.empty() ? Amount{} : suppressed(costs_.front()); }
  [[nodiscard]] ledger::Amount runtime() const { return runtime_; }
  // The rows `suppression` and `runtime_blocks`, or a line of text for each of the two that took anything.
  void write(Output& out) const;

 private:
  [[nodiscard]] ledger::Amount suppressed(Cost cost) const;
  void suppress(Profile& profile, StackCosts& row, Cost cost, Amount amount, size_t rule);
  void suppress_live(SuppressionMatcher& matcher, Profile& profile, Cost cost);
  void suppress_lost(SuppressionMatcher& matcher, const ReplayResult& ledger, Profile& profile);
  void suppress_reachable(SuppressionMatcher& matcher, Profile& profile);
  void set_runtime_apart(const ReplayResult& ledger, Profile& profile, Cost cost);
  void write_rows(Output& out) const;

  bool keeps_runtime_;
  bool is_for_net_;
  std::vector<Cost> costs_;  // `leaked` and `held` come first.
  std::vector<Suppression> rules_;
  std::map<Cost, std::vector<ledger::Amount>> suppressed_;  // By rule.
  bool has_met_scan_ = false;
  ledger::Amount runtime_;
};

}  // namespace tinyprof::analyzer
