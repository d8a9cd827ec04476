// `resident`: RSS at one snapshot, in parts that add up to it.
#include <fmt/format.h>

#include "analyzer/commands/commands.h"
#include "analyzer/commands/resident_report.h"
#include "analyzer/costs/rss.h"
#include "analyzer/resident/tracker.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

// Keeps the samples in the window, for --samples.
class SampleList final : public Consumer {
 public:
  void other(const ledger::Event& event, bool in_window) override {
    if (const auto sample = in_window ? sample_of(event) : std::nullopt) samples_.emplace_back(event.time_ns, *sample);
  }

  void write(Output& out) const {
    for (const auto& [time_ns, sample] : samples_) {
      Row(out, "resident_sample", "sample")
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

}  // namespace

void write_resident(ResidentOptions options, Output& out) {
  Analysis analysis(options.recording);
  const At& at = options.at = analysis.moments().resolve(options.at);
  ResidentTracker tracker({at});
  SampleList samples;
  CostAccumulator profiler;
  std::vector<Consumer*> consumers{&tracker, &profiler};
  if (options.samples) consumers.push_back(&samples);
  const ReplayResult ledger = analysis.replay_alone(analysis.primary(), consumers);
  analysis.events_read().require(at, ledger);
  std::optional<Breakdown> breakdown = tracker.breakdown(0);
  if (!breakdown) throw no_snapshot(at, ledger);
  if (const auto peak = tracker.peak_rss(); peak && at.which == At::Which::peak)
    analysis.events_read().require_snapshot_near(*peak, breakdown->program_rss());
  if (at.which == At::Which::time && at.time_ns > ledger.end_ns) {
    throw Error("InvalidTimeWindow",
                fmt::format("--at {} is after this process's end, at {}", format_duration(at.time_ns),
                            format_duration(ledger.end_ns)),
                ledger.path);
  }

  const Profile profile = profiler.take();
  SiteFinder finder(ledger, profile, options.wrappers);
  const ResidentReport report{options, analysis, ledger, finder, std::move(*breakdown)};
  (out.is_text() ? write_resident_text : write_resident_jsonl)(report, out);
  samples.write(out);
}

}  // namespace tinyprof::analyzer
