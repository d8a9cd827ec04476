#include "analyzer/exports/html/verdict.h"

#include <ranges>

#include "analyzer/costs/sampling.h"
#include "analyzer/figures/unknowns.h"

namespace tinyprof::analyzer::html {
namespace {

Lines ending_of(const TreeProfiler& tree) {
  const Ending& ending = tree.analysis().ending();
  return ending.needs_notice() ? Lines{ending.notice() + "."} : Lines{};
}

Lines warnings_on(const TreeProfiler& tree) {
  Lines warnings;
  if (const uint64_t interval = tree.analysis().sample_bytes(); interval > 0)
    warnings.push_back(sampling_notice(interval));
  for (const std::string& notice : UnseenHeap::notices(tree)) warnings.push_back(notice + ".");
  return warnings;
}

Lines remarks_on(const TreeProfiler& tree) {
  const Analysis& analysis = tree.analysis();
  Lines remarks;
  for (const std::string& line : analysis.events_read().lines()) remarks.push_back(line + ".");
  const ScanCoverage& scans = tree.scans();
  if (analysis.heap_recorded() && !scans.any())
    remarks.push_back(fmt::format("What is lost is unknown, with no scan: {}.", shown(scans.why_not())));
  for (const std::string& notice : scans.notices()) remarks.push_back("Lost and reachable: " + notice);
  const Window& window = analysis.window();
  if (!window.whole()) remarks.push_back("The heap's figures are only for: " + window.describe() + ".");
  if (const auto error = NetMeter::obstacle(analysis))
    remarks.push_back("There is no cost net: " + error->cause() + ".");
  return remarks;
}

}  // namespace

void add_verdict(const RecordingSum& sum, const std::string& side, PageData& page) {
  constexpr size_t max_lines = 20;
  constexpr size_t max_line_bytes = 2000;
  const auto add = [&](Lines& list, const RecordingSum::LinesOf& lines_of) {
    const Lines lines = sum.merged_lines(lines_of);
    for (const std::string& line : lines | std::views::take(max_lines))
      list.push_back(side + shown(line, max_line_bytes));
    if (lines.size() > max_lines) list.push_back(side + "And more, which tinyprof-analyze validate lists.");
  };
  add(page.endings, ending_of);
  add(page.reasons, [](const TreeProfiler& tree) { return tree.analysis().reason_lines(); });
  add(page.warnings, warnings_on);
  add(page.remarks, remarks_on);
  page.complete = page.reasons.empty();

  const LeakFilter leaks = sum.leaks();
  if (leaks.has_suppressions()) {
    page.left_out.push_back(fmt::format("{}{} of leaks, as suppressed.", side, format_bytes(leaks.suppressed().bytes)));
  }
  if (leaks.runtime().blocks > 0) {
    page.left_out.push_back(
        fmt::format("{}{} that the runtime keeps to the end, from the leaks; --runtime-leaks shows it.", side,
                    format_bytes(leaks.runtime().bytes)));
  }
}

}  // namespace tinyprof::analyzer::html
