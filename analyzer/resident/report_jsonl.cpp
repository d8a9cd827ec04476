// The `resident` report for scripts.
#include "analyzer/resident/report.h"

namespace tinyprof::analyzer {
namespace {

using Numbers = std::vector<std::pair<std::string_view, uint64_t>>;

void add_free_heap(Row& row, const std::optional<FreeHeap>& free) {
  const auto field = [&](auto member) { return free ? std::optional((*free).*member) : std::nullopt; };
  row.number_or_null("pinned_bytes", field(&FreeHeap::pinned))
      .number_or_null("returnable_bytes", field(&FreeHeap::returnable))
      .number_or_null("retained_bytes", field(&FreeHeap::retained));
}

void write_totals(const ResidentReport& report) {
  const Breakdown& breakdown = report.breakdown;
  const Occasion& occasion = breakdown.occasion;
  Numbers parts;
  for (const PartInfo& part : all_parts) parts.emplace_back(part.key, breakdown[part.part].bytes);
  using Sharing = ledger::Snapshot::Sharing;
  const auto sharing = [&](auto member) {
    return breakdown.sharing ? std::optional((*breakdown.sharing).*member) : std::nullopt;
  };

  Row row(report.invocation.out(), Format::jsonl, "resident");
  row.number("rss_bytes", breakdown.rss).numbers("parts", parts);
  add_free_heap(row, breakdown.free);
  row.number("untouched_bytes", breakdown.untouched_heap.bytes + breakdown.untouched_mappings.bytes)
      .numbers("untouched",
               Numbers{{"heap", breakdown.untouched_heap.bytes}, {"mappings", breakdown.untouched_mappings.bytes}})
      .number("reserved_bytes", breakdown.reserved)
      .signed_number("pid", report.ledger.process ? report.ledger.process->pid : 0)
      .text("snapshot", occasion.cause)
      .text("mark", occasion.mark)
      .number("time_ns", occasion.time_ns)
      .number("seq", occasion.seq)
      .flag("waited", occasion.waited)
      .number("high_water_bytes", breakdown.high_water)
      .number("process_peak_rss_bytes", breakdown.peak_rss)
      .number_or_null("pss_bytes", occasion.sample.pss)
      .number("anonymous_bytes", occasion.sample.anonymous)
      .number("file_bytes", occasion.sample.file)
      .number("shared_bytes", occasion.sample.shared)
      .number("swap_bytes", occasion.sample.swap)
      .number_or_null("shared_anonymous_bytes", sharing(&Sharing::shared_anonymous))
      .number_or_null("lazy_free_bytes", sharing(&Sharing::lazy_free))
      .number_or_null("huge_page_bytes", sharing(&Sharing::huge))
      .number("threads", occasion.sample.threads)
      .number_or_null("descriptors", occasion.sample.descriptors)
      .number_or_null("sampling_ns", occasion.sample.sampling_ns)
      .flag("estimated", breakdown.estimated)
      .word("integrity", report.analysis.complete() ? "complete" : "incomplete")
      .texts("missing", breakdown.missing);
  report.analysis.ending().add_fields(row);
}

void write_causes(const ResidentReport& report, std::string_view part, const Share& share) {
  for (const Cause& cause : report.causes(share).largest) {
    Row row(report.invocation.out(), Format::jsonl, "resident_cause");
    row.word("part", part).number("bytes", cause.bytes);
    if (!cause.kind.empty()) row.text("mapping_kind", cause.kind).text("largest_path", cause.path);
    if (!cause.site) continue;
    const Place& place = cause.site->place;
    row.text("function", place.function)
        .text("file", place.file)
        .number("line", place.line)
        .text("module", place.module);
  }
}

}  // namespace

void write_resident_jsonl(const ResidentReport& report) {
  Output& out = report.invocation.out();
  const Breakdown& breakdown = report.breakdown;
  write_totals(report);
  report.analysis.write_caveats(out, Format::jsonl);
  for (const PartInfo& part : all_parts) write_causes(report, part.key, breakdown[part.part]);
  write_causes(report, "untouched_heap", breakdown.untouched_heap);
  write_causes(report, "untouched_mappings", breakdown.untouched_mappings);

  std::vector<Share::Mapped> files = breakdown[Part::files].mappings;
  std::ranges::copy(breakdown[Part::written_files].mappings, std::back_inserter(files));
  files = by_path(files);
  for (const Share::Mapped& file : std::span(files).first(std::min(report.top, files.size()))) {
    Row(out, Format::jsonl, "resident_file")
        .number("bytes", file.bytes)
        .text("mapping_kind", file.kind)
        .text("path", file.path);
  }
  for (const Arena& arena : breakdown.arenas) {
    Row row(out, Format::jsonl, "resident_arena");
    row.flag("main", arena.address == 0)
        .address("address", arena.address)
        .number("live_bytes", arena.live)
        .number("overhead_bytes", arena.overhead);
    add_free_heap(row, arena.free);
  }
}

}  // namespace tinyprof::analyzer
