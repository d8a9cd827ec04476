// `overview`: one screen about a recording.
#include "analyzer/reports/overview.h"

#include <algorithm>

#include "analyzer/costs/sampling.h"
#include "analyzer/ranking/flags.h"
#include "analyzer/reports/reports.h"
#include "shared/ledger/names.h"

namespace tinyprof::analyzer {
namespace {

Overview gather(const Invocation& invocation, Analysis& analysis) {
  Overview overview(invocation);
  for (const Image& image : analysis.images()) {
    Profiler profiler;
    AllocatorCounter allocators;
    ResidentTracker resident = ResidentSummary::tracker();
    Ledger ledger = analysis.replay(image, {&profiler, &allocators, &resident});
    Profile profile = profiler.take();
    overview.leak_filter.suppress(ledger, profile);
    const ImageSummary& summary = overview.images.emplace_back(image, ledger, profile.totals);
    overview.totals += profile.totals;
    overview.events += ledger.events;
    overview.untracked_frees += ledger.untracked_frees;
    for (StackIndex stack = 0; stack < ledger.stacks.size(); ++stack) {
      overview.stacks_without_unwind_info += ledger.stacks[stack].no_unwind_info ? 1 : 0;
    }
    const bool is_main = &image == &analysis.images()[analysis.recording().main];
    const uint64_t peak = profile.totals[Cost::peak];
    const uint64_t most = overview.lead ? overview.lead->profile.totals[Cost::peak] : 0;
    if (!overview.lead || peak > most || (peak == most && is_main)) {
      overview.lead.emplace(Overview::Lead{summary, std::move(ledger), std::move(profile), allocators.used(),
                                           ResidentSummary::of(resident)});
    }
  }
  std::ranges::stable_sort(overview.images, std::greater<>(),
                           [](const ImageSummary& image) { return image.totals[Cost::peak]; });
  overview.totals[Cost::peak] = overview.images.front().totals[Cost::peak];
  Overview::Lead& lead = *overview.lead;
  overview.leak_filter.set_runtime_apart(lead.ledger, lead.profile);
  overview.sites = {lead.ledger, lead.profile, Wrappers(invocation.values("--alloc-fn"))};
  return overview;
}

void write_summary(Output& out, const Analysis& analysis, const Overview& overview) {
  const bool recorded = analysis.heap_recorded();
  const uint64_t sample_bytes = analysis.sample_bytes();
  const auto cost = [&](Cost which, bool known) {
    return known ? std::optional(overview.totals[which]) : std::nullopt;
  };
  Row row(out, Format::jsonl, "overview");
  row.word("integrity", analysis.complete() ? "complete" : "incomplete")
      .texts("reasons", analysis.reason_lines())
      .number("events", overview.events);
  add_heap_totals(row, overview.totals, recorded);
  row.number("processes", overview.images.size())
      .number_or_null("temporary", cost(Cost::temporary, recorded && sample_bytes == 0))
      .number_or_null("held_bytes", cost(Cost::held, recorded))
      .number_or_null("mappings", cost(Cost::mappings, recorded))
      .number_or_null("mapped_bytes", cost(Cost::mapped, recorded))
      .number_or_null("growth_bytes", cost(Cost::growth, recorded))
      .number("untracked_frees", overview.untracked_frees)
      .number("stacks_without_unwind_info", overview.stacks_without_unwind_info)
      .flag("estimated", sample_bytes != 0);
  if (sample_bytes == 0) return;
  row.number("sample_bytes", sample_bytes)
      .real("bytes_relative_error", relative_error(overview.totals[Cost::bytes], sample_bytes))
      .real("peak_relative_error", relative_error(overview.totals[Cost::peak], sample_bytes));
}

void write_allocators(Output& out, const Overview::Lead& lead) {
  for (const AllocatorCosts& costs : lead.allocators) {
    // Only our own ledgers tell which heap blocks an allocator took.
    const auto taken = [&](uint64_t bytes) { return lead.ledger.process ? std::optional(bytes) : std::nullopt; };
    Row(out, Format::jsonl, "overview_allocator")
        .text("label", costs.label)
        .word("producer", ledger::name_of(costs.producer))
        .number("calls", costs.calls)
        .number("requested_bytes", costs.asked.bytes)
        .number("peak_requested_bytes", costs.asked.peak)
        .number("live_requested_bytes", costs.asked.live)
        .number_or_null("backing_bytes", taken(costs.taken.bytes))
        .number_or_null("peak_backing_bytes", taken(costs.taken.peak))
        .number_or_null("retained_bytes", taken(costs.retained()));
  }
}

int run_overview(const Invocation& invocation) {
  Analysis analysis = invocation.analysis();
  const Overview overview = gather(invocation, analysis);
  if (invocation.format() == Format::text) {
    write_overview_text(invocation, analysis, overview);
    return 0;
  }
  Output& out = invocation.out();
  write_summary(out, analysis, overview);
  overview.lead->summary.add_fields(
      Row(out, Format::jsonl, "overview_process").number("peak_time_ns", overview.lead->profile.peak_time_ns));
  if (const auto& resident = overview.lead->resident) {
    Row(out, Format::jsonl, "overview_resident")
        .number("peak_rss_bytes", resident->peak_bytes)
        .text("reason", resident->reason);
  }
  overview.sites.write_jsonl(out);
  overview.leak_filter.write(out, Format::jsonl);
  write_allocators(out, *overview.lead);
  return 0;
}

}  // namespace

Command overview_command() {
  return {"overview",
          "One screen: the verdict, totals, the heap over time, and the top call sites",
          with_site_flags({recording_argument()}),
          {"tinyprof-analyze RECORDING", "tinyprof-analyze RECORDING --since warm --until 30s"},
          run_overview};
}

}  // namespace tinyprof::analyzer
