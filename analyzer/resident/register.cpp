// Registers the report on resident memory.
#include <fmt/format.h>

#include <set>

#include "analyzer/cli/command.h"
#include "analyzer/ranking/flags.h"
#include "analyzer/resident/report.h"
#include "shared/support/units.h"

namespace tinyprof::analyzer {
namespace {

int run_resident(const Invocation& invocation) {
  const At at = invocation.has("--at") ? At::parse(invocation.value("--at")) : At::peak();
  const bool text = invocation.format() == Format::text;
  const size_t top = invocation.number("--top").value_or(text ? 3 : 20);
  Analysis analysis = invocation.analysis();
  ResidentTracker tracker({at});
  const Ledger ledger = analysis.replay_main({&tracker});
  std::optional<Breakdown> breakdown = tracker.breakdown(0);
  if (!breakdown) throw no_snapshot(at, ledger);
  if (at.which == At::Which::time && at.time_ns > ledger.end_ns) {
    throw Error("InvalidTimeWindow",
                fmt::format("--at {} is after this process's end, at {}", format_duration(at.time_ns),
                            format_duration(ledger.end_ns)),
                ledger.path);
  }

  const Wrappers wrappers(invocation.values("--alloc-fn"));
  SiteFinder finder(ledger, wrappers);
  const ResidentReport report{
      invocation, analysis, ledger, finder, at, std::move(*breakdown), top == 0 ? SIZE_MAX : top};
  (text ? write_resident_text : write_resident_jsonl)(report);
  return 0;
}

}  // namespace

Error no_snapshot(const At& at, const Ledger& ledger) {
  constexpr size_t most_listed = 8;
  std::set<std::string_view> marks;
  for (const Mark& mark : ledger.marks) marks.insert(mark.name);
  if (at.which == At::Which::mark && !marks.contains(at.name)) {
    std::string cause = fmt::format(
        "--at \"{}\" is not peak, exit, a time with a unit such as 1.5s, or a mark of this process", at.name);
    while (marks.size() > most_listed) marks.erase(std::prev(marks.end()));
    if (!marks.empty()) cause += fmt::format(", such as: {}", fmt::join(marks, ", "));
    return {"UnknownMark", cause, ledger.path};
  }
  return {"NoMemorySamples",
          ledger.process ? "this process has no sample of resident memory there: it ended before one was taken, or the "
                           "window holds none"
                         : "this ledger has no samples of resident memory; record with tinyprof-run",
          ledger.path};
}

void register_resident(Registry& registry) {
  registry.commands.push_back(
      {"resident",
       "Where resident memory is: RSS in parts that add up, each with its largest causes",
       with_site_flags(
           {recording_argument(),
            at_flag("Which snapshot: the peak of RSS (the default), the exit, the nearest to a time, or a mark's"),
            {"--top", "N", "Causes to list under each part; 0 for all. 3 in text and 20 in JSONL by default"}}),
       {"tinyprof-analyze resident RECORDING", "tinyprof-analyze resident RECORDING --at exit",
        "tinyprof-analyze resident RECORDING --at 2.5s --top 10"},
       run_resident});
}

}  // namespace tinyprof::analyzer
