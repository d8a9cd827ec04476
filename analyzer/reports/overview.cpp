// `overview`: one screen about a recording.
#include "analyzer/reports/overview.h"

#include <algorithm>

#include "analyzer/costs/sampling.h"
#include "analyzer/ranking/flags.h"
#include "analyzer/reports/reports.h"
#include "shared/ledger/names.h"

namespace tinyprof::analyzer {
namespace {

void write_summary(Output& out, const Overview& overview) {
  const Analysis& analysis = overview.tree.analysis();
  const TreeFigures& figures = overview.tree.figures();
  const bool recorded = analysis.heap_recorded();
  const uint64_t sample_bytes = analysis.sample_bytes();
  const auto cost = [&](Cost which, bool known) { return known ? std::optional(figures.totals[which]) : std::nullopt; };
  Row row(out, Format::jsonl, "overview");
  row.word("integrity", analysis.complete() ? "complete" : "incomplete")
      .texts("reasons", analysis.reason_lines())
      .number("events", overview.events);
  add_heap_totals(row, figures.totals, recorded);
  analysis.ending().add_fields(row);
  row.number_or_null("runtime_bytes", recorded ? std::optional(overview.tree.leaks().runtime().bytes) : std::nullopt)
      .number_or_null("largest_peak_bytes", recorded ? std::optional(figures.largest_peak) : std::nullopt)
      .number_or_null("peak_rss_bytes", figures.rss ? std::optional(figures.rss->bytes) : std::nullopt)
      .number("peak_time_ns", figures.peak_time_ns)
      .number("unseen_bytes", overview.unseen ? overview.unseen->bytes : 0)
      .number("processes", figures.images.size())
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
      .real("bytes_relative_error", relative_error(Cost::bytes, figures.totals[Cost::bytes], sample_bytes))
      .real("peak_relative_error", relative_error(Cost::peak, figures.totals[Cost::peak], sample_bytes));
}

void write_allocators(Output& out, const Overview& overview) {
  const ImageProfile& lead = overview.tree.lead();
  for (const AllocatorCosts& costs : overview.allocators) {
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
  Overview overview(invocation);
  if (invocation.format() == Format::text) {
    write_overview_text(invocation, overview);
    return 0;
  }
  Output& out = invocation.out();
  const TreeProfiler& tree = overview.tree;
  write_summary(out, overview);
  tree.lead_summary().add_fields(
      Row(out, Format::jsonl, "overview_process").number("peak_time_ns", tree.lead().profile.peak_time_ns));
  if (const auto& rss = tree.figures().rss) {
    Row(out, Format::jsonl, "overview_resident")
        .number("peak_rss_bytes", rss->bytes)
        .number("profiler_bytes", rss->profiler_bytes)
        .text("reason", overview.resident ? overview.resident->reason : "");
  }
  if (!overview.unseen) overview.sites.write_jsonl(out);
  tree.leaks().write(out, Format::jsonl);
  write_allocators(out, overview);
  return 0;
}

// The largest other image at the peak of the tree's RSS. Null unless that peak is at least twice the primary image's.
const Image* largest_beside_lead(const TreeProfiler& tree) {
  const TreeFigures& figures = tree.figures();
  if (!figures.rss || figures.rss->bytes / 2 < tree.lead_summary().rss_bytes()) return nullptr;
  const Image* largest = nullptr;
  uint64_t most = 0;
  for (size_t index = 0; index < figures.images.size(); ++index) {
    const ImageSummary& summary = figures.images[index];
    const Image& image = tree.analysis().images()[index];
    if (tree.is_lead(image) || !summary.is_alive_at(figures.rss->time_ns) || summary.rss_bytes() <= most) continue;
    most = summary.rss_bytes();
    largest = &image;
  }
  return largest;
}

// Where the primary image's RSS needs no explanation, the tree's may: as when forked workers copy their parent's pages.
void explain_other_image(TreeProfiler& tree, ResidentSummary& resident) {
  const Image* other = largest_beside_lead(tree);
  if (!resident.reason.empty() || other == nullptr || !tree.analysis().can_replay_again()) return;
  ResidentTracker tracker = ResidentSummary::tracker();
  tree.analysis().replay_again(*other, {&tracker});
  const std::optional<ResidentSummary> summary = ResidentSummary::of(tracker);
  if (!summary || summary->reason.empty()) return;
  resident.reason = fmt::format("Pid {}: {}", other->process.pid, summary->reason);
  resident.flags = fmt::format(" --pid {}{}", other->process.pid, summary->flags);
}

}  // namespace

Overview::Overview(const Invocation& invocation)
    : sites(Wrappers(invocation.values("--alloc-fn"))),
      tree(invocation, {.costs = {Cost::peak, Cost::leaked, Cost::calls, Cost::held},
                        .charger = std::bind_front(&OverviewSites::add, &sites)}) {
  for (const Image& image : tree.analysis().images()) {
    AllocatorCounter counter;
    ResidentTracker tracker = ResidentSummary::tracker();
    const bool is_lead = tree.is_lead(image);
    const auto added = tree.add(image, is_lead ? std::vector<Consumer*>{&counter, &tracker} : std::vector<Consumer*>{});
    const Ledger& ledger = added->ledger;
    events += ledger.events;
    untracked_frees += ledger.untracked_frees;
    for (StackIndex stack = 0; stack < ledger.stacks.size(); ++stack) {
      stacks_without_unwind_info += ledger.stacks[stack].no_unwind_info ? 1 : 0;
    }
    if (!is_lead) continue;
    allocators = counter.used();
    resident = ResidentSummary::of(tracker);
  }
  unseen = UnseenHeap::of(tree.analysis(), tree.finish());
  if (resident) explain_other_image(tree, *resident);
  sites.rank();
}

Command overview_command() {
  return {"overview",
          "One screen: the verdict, totals, the heap over time, and the top call sites",
          with_site_flags({recording_argument()}),
          {"tinyprof-analyze RECORDING", "tinyprof-analyze RECORDING --since warm --until 30s"},
          run_overview};
}

}  // namespace tinyprof::analyzer
