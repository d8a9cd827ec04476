#include "analyzer/figures/image_summary.h"

#include <algorithm>

#include "analyzer/cli/ending.h"
#include "shared/support/text.h"

namespace tinyprof::analyzer {

ImageSummary::ImageSummary(const Image& image, const Ledger& ledger, const Costs& totals,
                           std::optional<ledger::PeakRss> rss)
    : process(image.process),
      totals(totals),
      rss(rss),
      ended_ns(ledger.ended_ns().value_or(UINT64_MAX)),
      events(ledger.events),
      heap_recorded(ledger.heap_recorded()),
      complete(ledger.complete()),
      has_unseen_heap(std::ranges::any_of(ledger.reasons, &Reason::hides_heap)) {
  if (const auto& note = ledger.process) {
    process.image = note->image;
    process.parent_image = note->parent_image;
    process.pid = note->pid;
    process.parent_pid = note->parent_pid;
    process.origin = note->origin;
    process.argv = note->argv;
    process.argv_image = note->argv_image;
  }
  if (ledger.end) {
    process.ended = ledger.end->how;
    if (ledger.end->exit_code) process.exit_code = ledger.end->exit_code;
    if (!process.signal) process.signal = ledger.end->signal;
  }
  process.start_ns = ledger.start_ns;
  process.end_ns = std::max(ledger.start_ns, ledger.end_ns);
}

std::string ImageSummary::command(size_t width) const {
  if (process.argv.empty()) return "unknown program";
  std::vector<std::string> argv = process.argv;
  // The program's folder gives way before its arguments do.
  if (shell_command(argv).size() > width) argv[0].erase(0, argv[0].rfind('/') + 1);
  return clipped(shell_command(argv), width);
}

std::string ImageSummary::ending() const {
  if (process.ended == "exec") return "exec";
  if (process.ended == "detach") return "detached";
  if (process.signal) return signal_name(*process.signal);
  if (process.exit_code) return fmt::format("exit {}", *process.exit_code);
  return process.ended.empty() ? "unfinished" : "ended";
}

void ImageSummary::add_fields(Row& row) const {
  row.signed_number("pid", process.pid)
      .signed_number("parent_pid", process.parent_pid)
      .number("image", process.image)
      .number("parent_image", process.parent_image)
      .text("origin", process.origin)
      .texts("argv", process.argv)
      .number("argv_image", process.argv_image)
      .text("ended", process.ended);
  if (process.exit_code) {
    row.signed_number("exit_code", *process.exit_code);
  } else {
    row.null("exit_code");
  }
  row.number_or_null("signal", process.signal)
      .number("start_ns", process.start_ns)
      .number("end_ns", process.end_ns)
      .word("integrity", complete ? "complete" : "incomplete")
      .number("events", events);
  add_heap_totals(row, totals, heap_recorded);
  row.number_or_null("peak_rss_bytes", rss ? std::optional(rss->bytes) : std::nullopt);
}

std::string clipped(std::string text, size_t width) {
  constexpr std::string_view mark = "...";
  if (text.size() <= width) return text;
  size_t end = width - mark.size();
  while (end > 0 && (static_cast<unsigned char>(text[end]) & 0xc0) == 0x80) --end;
  return text.erase(end).append(mark);
}

std::string clipped_name(const std::string& name, size_t width) {
  constexpr size_t least_head = 9;  // With the mark.
  if (name.size() <= width) return name;
  const size_t scope = name.rfind("::", name.rfind('('));
  const size_t last_part = name.size() - (scope == std::string::npos ? 0 : scope);
  size_t tail = name.size() - (last_part > width - least_head ? width / 2 : std::max(last_part, width / 2));
  while (tail < name.size() && (static_cast<unsigned char>(name[tail]) & 0xc0) == 0x80) ++tail;
  return clipped(name, width - (name.size() - tail)) + name.substr(tail);
}

void add_heap_totals(Row& row, const Costs& totals, bool heap_recorded) {
  const auto cost = [&](Cost which) { return heap_recorded ? std::optional(totals[which]) : std::nullopt; };
  row.number_or_null("calls", cost(Cost::calls))
      .number_or_null("bytes", cost(Cost::bytes))
      .number_or_null("peak_bytes", cost(Cost::peak))
      .number_or_null("leaked_bytes", cost(Cost::leaked));
}

}  // namespace tinyprof::analyzer
