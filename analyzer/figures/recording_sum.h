// The figures of one recording or of several, such as those of MPI ranks or hosts, added up.
//
// Their clocks differ, so each resolves a moment for itself, and a peak is the sum of each one's own.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "analyzer/figures/tree_profiler.h"

namespace tinyprof::analyzer {

class RecordingSum {
 public:
  // Throws Error, also if a ledger would count twice.
  RecordingSum(const Query& query, const TreeProfiler::Request& request);

  // In the order of the command line. A report may add their images itself, one recording after the other.
  [[nodiscard]] std::deque<TreeProfiler>& trees() { return trees_; }
  [[nodiscard]] const std::deque<TreeProfiler>& trees() const { return trees_; }
  [[nodiscard]] bool is_several() const { return trees_.size() > 1; }
  // What tells a recording's rows from the others': its path, or nothing if it is the only one.
  [[nodiscard]] std::string name_of(const TreeProfiler& tree) const;

  // The rest is for when each has been finished.
  [[nodiscard]] Costs totals() const;
  [[nodiscard]] NetMeter::Totals net() const;
  [[nodiscard]] std::optional<uint64_t> peak_rss() const;  // None unless each has one.
  [[nodiscard]] size_t images() const;
  [[nodiscard]] uint64_t sample_bytes() const;  // The longest interval.
  [[nodiscard]] bool can_replay_again() const;
  [[nodiscard]] bool complete() const;
  [[nodiscard]] bool heap_recorded() const;  // In any.
  [[nodiscard]] bool all_have_scans() const;
  // As TreeProfiler::add_cost. False unless each has it.
  bool add_cost(Cost cost);

  // Each throws Error unless every recording has what the cost needs, as a sum without one of them would mislead.
  void require_heap() const;
  void require_scans(Cost cost) const;

  // The lines that `lines_of` gives for each recording. If there are several, each distinct line comes once, after the
  // names of the recordings that have it. The names are safe for a terminal.
  using LinesOf = std::function<std::vector<std::string>(const TreeProfiler&)>;
  [[nodiscard]] std::vector<std::string> merged_lines(const LinesOf& lines_of) const;

  // As those of Analysis, ScanCoverage and LeakFilter. Of several recordings, a row has the path in place of `side`.
  void write_caveats(Output& out, std::string_view side = {}) const;
  void write_scans(Output& out, std::string_view side = {}) const;
  [[nodiscard]] LeakFilter leaks() const;
  // For exports: the caveats on standard error, and for a cost that needs scans, which were used.
  void warn(std::optional<Cost> cost = {}) const;

 private:
  [[nodiscard]] std::vector<std::string> caveat_lines() const;
  [[nodiscard]] std::vector<std::string> scan_lines() const;

  std::deque<TreeProfiler> trees_;
};

}  // namespace tinyprof::analyzer
