// Counts the checks of `check`, and writes each with the sites behind a failure.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analyzer/commands/compare/comparison.h"

namespace tinyprof::analyzer {

constexpr const char* status_word(bool passes) { return passes ? "pass" : "fail"; }

class CheckResults {
 public:
  explicit CheckResults(Output& out) : out_(out) {}

  [[nodiscard]] Output& out() const { return out_; }
  [[nodiscard]] bool is_text() const { return out_.is_text(); }
  [[nodiscard]] size_t checks() const { return checks_; }
  [[nodiscard]] size_t failures() const { return failures_; }

  // Counts one check, and gives it its line of text. Its JSONL row is the caller's to write.
  void judge(bool passes, const std::string& line);
  // A failure for which one of the two recordings cannot be trusted: "the SIDE why".
  void reject(std::string_view side, const std::string& why);
  // A figure that cannot be compared, which is no failure: "COST is not checked, as the SIDE why".
  void skip(std::string_view cost, std::string_view side, const std::string& why);
  // A line of text that is no check.
  void remark(const std::string& line);
  // The costliest lines, and the functions that grew most.
  void blame(Cost cost, const Ranking& lines);
  void blame(Cost cost, std::vector<Change> changes);
  // The last line. Gives the exit status.
  [[nodiscard]] int finish() const;

 private:
  Output& out_;
  size_t checks_ = 0;
  size_t failures_ = 0;
};

// The checks of a recording's costs and RSS: against limits, and against a baseline.
void check_limit(CheckResults& results, const Measurement& now, Cost cost, uint64_t limit);
void check_rss_limit(CheckResults& results, Measurement& now, uint64_t limit);

// `tolerance` is in percent.
void check_growth(CheckResults& results, const Measurement& baseline, const Measurement& now, Cost cost,
                  double tolerance);
void check_rss_growth(CheckResults& results, Measurement& baseline, Measurement& now, double tolerance);

// "peak is 4.3 MiB, and was 3.9 MiB (+9.8%; the tolerance is 5%)". `growth` is empty if they are equal.
std::string against_baseline(std::string_view name, const std::string& actual, const std::string& before,
                             const std::string& growth, double tolerance);

}  // namespace tinyprof::analyzer
