// Takes known leaks out of profiles, and counts what it took.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analyzer/cli/command.h"
#include "analyzer/costs/profile.h"

namespace tinyprof::analyzer {

// Only the cost `leaked` changes, in the stacks and in the totals.
class LeakFilter {
 public:
  struct Taken {
    uint64_t bytes = 0;
    uint64_t blocks = 0;
  };

  // Reads the files of --suppressions. Throws Error.
  explicit LeakFilter(const Invocation& invocation);

  void suppress(const Ledger& ledger, Profile& profile);
  // Unless --runtime-leaks was given.
  void set_runtime_apart(const Ledger& ledger, Profile& profile);

  [[nodiscard]] bool has_suppressions() const { return !patterns_.empty(); }
  [[nodiscard]] Taken suppressed() const;
  [[nodiscard]] Taken runtime() const { return runtime_; }
  // The rows `suppression` and `runtime_blocks`, or a line of text for each of the two that took anything.
  void write(Output& out, Format format) const;

 private:
  void read(const std::string& path);

  bool keeps_runtime_;
  std::vector<std::string> patterns_;
  std::vector<Taken> suppressed_;  // By pattern.
  Taken runtime_;
};

}  // namespace tinyprof::analyzer
