// Registers the report on resident memory.
#include <fmt/format.h>

#include <set>

#include "analyzer/cli/command.h"
#include "analyzer/ranking/flags.h"
#include "analyzer/resident/report.h"
#include "analyzer/resident/samples.h"
#include "shared/support/units.h"

namespace tinyprof::analyzer {
namespace {

// Keeps the samples in the window, for --samples.
class SampleList final : public Consumer {
 public:
  void other(const ledger::Event& event, bool in_window) override {
    if (const auto sample = in_window ? sample_of(event) : std::nullopt) samples_.emplace_back(event.time_ns, *sample);
  }

  void write(Output& out, Format format) const {
    for (const auto& [time_ns, sample] : samples_) {
      Row(out, format, "resident_sample", "sample")
          .number("time_ns", time_ns)
          .number("rss_bytes", sample.rss)
          .number_or_null("pss_bytes", sample.pss)
          .number("anonymous_bytes", sample.anonymous)
          .number("file_bytes", sample.file)
          .number("shared_bytes", sample.shared)
          .number("swap_bytes", sample.swap)
          .number("threads", sample.threads)
          .number_or_null("descriptors", sample.descriptors);
    }
  }

 private:
  std::vector<std::pair<uint64_t, ledger::SampleNote>> samples_;
};

int run_resident(const Invocation& invocation) {
  const At at = invocation.has("--at") ? At::parse(invocation.value("--at")) : At::peak();
  const bool text = invocation.format() == Format::text;
  const size_t top = invocation.number("--top").value_or(text ? 3 : 20);
  Analysis analysis = invocation.analysis();
  ResidentTracker tracker({at});
  SampleList samples;
  Profiler profiler;
  std::vector<Consumer*> consumers{&tracker, &profiler};
  if (invocation.has("--samples")) consumers.push_back(&samples);
  const Ledger ledger = analysis.replay_alone(analysis.lead(), consumers);
  std::optional<Breakdown> breakdown = tracker.breakdown(0);
  if (!breakdown) throw no_snapshot(at, ledger);
  if (at.which == At::Which::time && at.time_ns > ledger.end_ns) {
    throw Error("InvalidTimeWindow",
                fmt::format("--at {} is after this process's end, at {}", format_duration(at.time_ns),
                            format_duration(ledger.end_ns)),
                ledger.path);
  }

  const Wrappers wrappers(invocation.values("--alloc-fn"));
  const Profile profile = profiler.take();
  SiteFinder finder(ledger, profile, wrappers);
  const ResidentReport report{invocation,
                              analysis,
                              ledger,
                              finder,
                              at,
                              std::move(*breakdown),
                              top == 0 ? SIZE_MAX : top,
                              analysis.options().window.whole()};
  (text ? write_resident_text : write_resident_jsonl)(report);
  samples.write(invocation.out(), invocation.format());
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
       {recording_argument(),
        at_flag("Which snapshot: the peak of RSS (the default), the exit, the nearest to a time, or a mark's"),
        {"--top", "N", "Causes to list under each part; 0 for all. 3 in text and 20 in JSONL by default"},
        {"--samples", "", "Add the kernel's counters over time, a line for each sample"},
        alloc_fn_flag()},
       {"tinyprof-analyze resident RECORDING", "tinyprof-analyze resident RECORDING --at exit",
        "tinyprof-analyze resident RECORDING --at 2.5s --top 10"},
       run_resident});
}

}  // namespace tinyprof::analyzer
