// `overview`: one screen about a recording.
#include "analyzer/commands/overview.h"

#include "analyzer/commands/commands.h"
#include "analyzer/costs/sampling.h"
#include "shared/ledger/model/names.h"
#include "shared/ledger/model/unwinder_note.h"

namespace tinyprof::analyzer {
namespace {

void write_summary(Output& out, const Overview& overview) {
  const Analysis& analysis = overview.tree.analysis();
  const TreeFigures& figures = overview.tree.figures();
  const bool recorded = analysis.heap_recorded();
  const uint64_t sample_bytes = analysis.sample_bytes();
  const auto cost = [&](Cost which, bool known) { return known ? std::optional(figures.totals[which]) : std::nullopt; };
  Row row(out, "overview");
  row.word("integrity", analysis.complete() ? "complete" : "incomplete")
      .texts("reasons", analysis.reason_lines())
      .number("events", analysis.events_read().events());
  add_heap_totals(row, figures.totals, recorded);
  const ScanCoverage& scans = overview.tree.scans();
  row.number_or_null("lost_bytes", scans.known(figures.totals, Cost::lost))
      .number_or_null("reachable_bytes", scans.known(figures.totals, Cost::reachable))
      .number("scanned_processes", scans.scanned_images())
      .text("not_scanned", scans.why_not());
  analysis.ending().add_fields(row);
  row.number_or_null("runtime_bytes", recorded ? std::optional(overview.tree.leaks().runtime().bytes) : std::nullopt)
      .number_or_null("largest_peak_bytes", recorded ? std::optional(figures.largest_peak) : std::nullopt)
      .number_or_null("peak_rss_bytes", figures.rss ? std::optional(figures.rss->bytes) : std::nullopt)
      .number("peak_time_ns", figures.peak_time_ns)
      .number("unseen_bytes", overview.unseen ? overview.unseen->bytes : 0)
      .number("processes", analysis.events_read().images())
      .number_or_null("temporary", cost(Cost::temporary, recorded && sample_bytes == 0))
      .number_or_null("held_bytes", cost(Cost::held, recorded))
      .number_or_null("mappings", cost(Cost::mappings, recorded))
      .number_or_null("mapped_bytes", cost(Cost::mapped, recorded))
      .number_or_null("growth_bytes", cost(Cost::growth, recorded))
      .number("untracked_frees", overview.untracked_frees)
      .number("stacks_without_unwind_info", overview.stacks_without_unwind_info)
      .word("unwinder", overview.images_by_libunwind != 0 ? "libunwind" : "fast")
      .flag("estimated", sample_bytes != 0);
  if (sample_bytes == 0) return;
  row.number("sample_bytes", sample_bytes)
      .real("bytes_relative_error", relative_error(Cost::bytes, figures.totals[Cost::bytes], sample_bytes))
      .real("peak_relative_error", relative_error(Cost::peak, figures.totals[Cost::peak], sample_bytes));
}

void write_allocators(Output& out, const Overview& overview) {
  const ImageProfile& primary = overview.tree.primary();
  for (const AllocatorCosts& costs : overview.allocators) {
    // Only our own ledgers tell which heap blocks an allocator took.
    const auto taken = [&](uint64_t bytes) { return primary.ledger.process ? std::optional(bytes) : std::nullopt; };
    Row(out, "overview_allocator")
        .text("label", costs.label)
        .word("producer", name_of(costs.producer))
        .number("calls", costs.calls)
        .number("requested_bytes", costs.asked.bytes)
        .number("peak_requested_bytes", costs.asked.peak)
        .number("live_requested_bytes", costs.asked.now)
        .number_or_null("backing_bytes", taken(costs.taken.bytes))
        .number_or_null("peak_backing_bytes", taken(costs.taken.peak))
        .number_or_null("retained_bytes", taken(costs.retained()));
  }
}

// The largest other image at the peak of the tree's RSS. Null unless that peak is at least twice the primary image's.
const RecordedImage* largest_beside_primary(const TreeProfiler& tree) {
  const TreeFigures& figures = tree.figures();
  if (!figures.rss || figures.rss->bytes / 2 < tree.primary_summary().rss_bytes()) return nullptr;
  const RecordedImage* largest = nullptr;
  uint64_t most = 0;
  for (size_t index = 0; index < figures.images.size(); ++index) {
    const ImageSummary& summary = figures.images[index];
    const RecordedImage& image = tree.analysis().images()[index];
    if (tree.is_primary(image) || !summary.is_alive_at(figures.rss->time_ns) || summary.rss_bytes() <= most) continue;
    most = summary.rss_bytes();
    largest = &image;
  }
  return largest;
}

// Where the primary image's RSS needs no explanation, the tree's may: as when forked workers copy their parent's pages.
void explain_other_image(TreeProfiler& tree, ResidentSummary& resident) {
  const RecordedImage* other = largest_beside_primary(tree);
  if (!resident.reason.empty() || other == nullptr || !tree.analysis().can_replay_again()) return;
  ResidentTracker tracker = ResidentSummary::tracker();
  tree.analysis().replay_again(*other, {&tracker});
  const std::optional<ResidentSummary> summary = ResidentSummary::of(tracker);
  if (!summary || summary->reason.empty()) return;
  resident.reason = fmt::format("Pid {}: {}", other->process.pid, summary->reason);
  resident.flags = fmt::format(" --pid {}{}", other->process.pid, summary->flags);
}

class UnwinderCounter final : public Consumer {
 public:
  explicit UnwinderCounter(Overview& overview) : overview_(overview) {}

  [[nodiscard]] Interests interests() const override { return {.past = Past::blocks}; }
  void other(const ledger::Event& event, bool /*in_window*/) override {
    if (event.detail == nullptr || event.detail->note.topic != ledger::UnwinderNote::topic) return;
    const auto unwinder = ledger::from_note<ledger::UnwinderNote>(event.detail->note);
    ++(unwinder.used == unwinder.asked ? overview_.images_by_libunwind : overview_.images_without_libunwind);
  }

 private:
  Overview& overview_;
};

}  // namespace

Overview::Overview(const Query& query)
    : wrappers(query.wrappers),
      tree(query, {.costs = {Cost::peak, Cost::leaked, Cost::calls, Cost::held, Cost::lost, Cost::reachable},
                   .charger = std::bind_front(&Overview::charge, this)}) {
  for (const RecordedImage& image : tree.analysis().images()) {
    AllocatorCounter& counter = refills.counter_for(image);
    ResidentTracker tracker = ResidentSummary::tracker();
    const bool is_primary = tree.is_primary(image);
    UnwinderCounter unwinders(*this);
    std::vector<Consumer*> consumers{&unwinders, &counter};
    if (is_primary) consumers.push_back(&tracker);
    if (Consumer* history = growth.counter_for(image, tree.analysis().window())) consumers.push_back(history);
    const auto added = tree.add(image, consumers);
    const ReplayResult& ledger = added->ledger;
    untracked_frees += ledger.untracked_frees;
    for (StackIndex stack = 0; stack < ledger.stacks.size(); ++stack) {
      stacks_without_unwind_info += ledger.stacks[stack].no_unwind_info ? 1 : 0;
    }
    if (!is_primary) continue;
    allocators = counter.used();
    resident = ResidentSummary::of(tracker);
  }
  unseen = UnseenHeap::of(tree.analysis(), tree.finish());
  if (resident) explain_other_image(tree, *resident);
  pools = PoolSites::of(query, tree, refills);
  unseen_is_ranked = unseen && unseen->is_ranked_by_resident(tree);
  if (unseen) sites.keep_only(unseen_is_ranked ? std::optional(Cost::resident) : std::nullopt);
  sites.rank();
  growth.finish(tree.figures().totals[Cost::peak]);
}

void Overview::charge(const ImageProfile& image, std::span<const Cost> costs) {
  SiteFinder finder(image.ledger, image.profile, wrappers);
  sites.add(image, finder, costs);
  growth.add(image, finder);
  for (const Cost cost : costs) {
    if (cost == Cost::peak || cost == Cost::lost) refills.add(image.image, cost, charges(image.profile, cost));
  }
}

void write_overview(const Query& query, Output& out) {
  Overview overview(query);
  if (out.is_text()) return write_overview_text(query, overview, out);
  const TreeProfiler& tree = overview.tree;
  write_summary(out, overview);
  tree.analysis().events_read().write_rows(out, {});
  tree.primary_summary().add_fields(
      Row(out, "overview_process").number("peak_time_ns", tree.primary().profile.peak_time_ns));
  if (const auto& rss = tree.figures().rss) {
    Row(out, "overview_resident")
        .number("peak_rss_bytes", rss->bytes)
        .number("profiler_bytes", rss->profiler_bytes)
        .text("reason", overview.resident ? overview.resident->reason : "");
  }
  overview.sites.write_jsonl(out);
  overview.growth.write_jsonl(out);
  for (const PoolSites& pool : overview.pools) pool.write_jsonl(out);
  overview.sites.write_missing_flags(out);
  tree.leaks().write(out);
  write_allocators(out, overview);
}

}  // namespace tinyprof::analyzer
