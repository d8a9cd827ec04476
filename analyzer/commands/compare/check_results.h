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

}  // namespace tinyprof::analyzer
