// The `resident` report for scripts.
#include "analyzer/commands/resident_report.h"

namespace tinyprof::analyzer {
namespace {

using Numbers = std::vector<std::pair<std::string_view, uint64_t>>;

void add_free_heap(Row& row, const std::optional<FreeHeap>& free) {
  const auto field = [&](auto member) { return free ? std::optional((*free).*member) : std::nullopt; };
  row.number_or_null("pinned_bytes", field(&FreeHeap::pinned))
      .number_or_null("returnable_bytes", field(&FreeHeap::returnable))
      .number_or_null("retained_bytes", field(&FreeHeap::retained));
}

void write_totals(Output& out, const ResidentReport& report) {
  const Breakdown& breakdown = report.breakdown;
  const SnapshotInfo& snapshot = breakdown.snapshot;
  Numbers parts;
  for (const PartInfo& part : all_parts) parts.emplace_back(part.key, breakdown[part.part].bytes);
  using Sharing = ledger::Snapshot::Sharing;
  const auto sharing = [&](auto member) {
    return breakdown.sharing ? std::optional((*breakdown.sharing).*member) : std::nullopt;
  };

  Row row(out, "resident");
  row.number("rss_bytes", breakdown.rss).numbers("parts", parts);
  add_free_heap(row, breakdown.free);
  row.number("untouched_bytes", breakdown.untouched_heap.bytes + breakdown.untouched_mappings.bytes)
      .numbers("untouched",
               Numbers{{"heap", breakdown.untouched_heap.bytes}, {"mappings", breakdown.untouched_mappings.bytes}})
      .number("reserved_bytes", breakdown.reserved)
      .signed_number("pid", report.ledger.pid())
      .text("snapshot", snapshot.cause == ledger::SnapshotCause::none ? "sample" : name_of(snapshot.cause))
      .text("mark", snapshot.mark)
      .number("time_ns", snapshot.time_ns)
      .number("seq", snapshot.seq)
      .flag("waited", snapshot.waited)
      .number("high_water_bytes", breakdown.high_water)
      .number("process_peak_rss_bytes", breakdown.peak_rss)
      .number_or_null("pss_bytes", snapshot.sample.pss)
      .number("anonymous_bytes", snapshot.sample.anonymous)
      .number("file_bytes", snapshot.sample.file)
      .number("shared_bytes", snapshot.sample.shared)
      .number("swap_bytes", snapshot.sample.swap)
      .number_or_null("shared_anonymous_bytes", sharing(&Sharing::shared_anonymous))
      .number_or_null("lazy_free_bytes", sharing(&Sharing::lazy_free))
      .number_or_null("huge_page_bytes", sharing(&Sharing::huge))
      .number("threads", snapshot.sample.threads)
      .number_or_null("descriptors", snapshot.sample.descriptors)
      .number_or_null("sampling_ns", snapshot.sample.sampling_ns)
      .flag("estimated", breakdown.estimated)
      .word("integrity", report.analysis.complete() ? "complete" : "incomplete")
      .texts("missing", breakdown.missing);
  report.analysis.ending().add_fields(row);
}

void write_causes(Output& out, const ResidentReport& report, std::string_view part, const Share& share) {
  for (const Cause& cause : report.causes(share).largest) {
    Row row(out, "resident_cause");
    row.word("part", part).number("bytes", cause.bytes);
    if (!cause.kind.empty()) row.text("mapping_kind", cause.kind).text("largest_path", cause.path);
    if (cause.site) add_place(row, *cause.site);
  }
}

}  // namespace

void write_resident_jsonl(const ResidentReport& report, Output& out) {
  const Breakdown& breakdown = report.breakdown;
  write_totals(out, report);
  report.analysis.write_caveats(out);
  for (const PartInfo& part : all_parts) write_causes(out, report, part.key, breakdown[part.part]);
  write_causes(out, report, "untouched_heap", breakdown.untouched_heap);
  write_causes(out, report, "untouched_mappings", breakdown.untouched_mappings);

  std::vector<Share::Mapped> files = breakdown[Part::files].mappings;
  std::ranges::copy(breakdown[Part::written_files].mappings, std::back_inserter(files));
  files = by_path(files);
  for (const Share::Mapped& file : std::span(files).first(std::min(report.options.max_causes, files.size()))) {
    Row(out, "resident_file").number("bytes", file.bytes).text("mapping_kind", file.kind).text("path", file.path);
  }
  for (const AllocatorHeap& heap : breakdown.heaps) {
    const bool is_known = heap.allocator != Allocator::other;
    Row row(out, "resident_heap");
    row.word("allocator", name_of(heap.allocator))
        .number("resident_bytes", heap.total())
        .number("live_bytes", heap.live)
        .number_or_null("overhead_bytes", is_known ? std::optional(heap.overhead) : std::nullopt);
    add_free_heap(row, is_known ? std::optional(heap.free) : std::nullopt);
  }
  for (const Arena& arena : breakdown.arenas) {
    Row row(out, "resident_arena");
    row.flag("main", arena.address == 0)
        .address("address", arena.address)
        .number("live_bytes", arena.live)
        .number("overhead_bytes", arena.overhead);
    add_free_heap(row, arena.free);
  }
}

}  // namespace tinyprof::analyzer
