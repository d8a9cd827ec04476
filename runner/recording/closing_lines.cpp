#include "runner/recording/closing_lines.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "runner/recording/image_label.h"
#include "shared/base/text.h"
#include "shared/base/units.h"
#include "shared/checkpoint/dropped_past.h"

namespace tinyprof::runner {
namespace {

using Process = Receipt::Process;

// Images that have something in common.
struct Examples {
  void add(const Process& process) {
    if (count++ == 0) first = process;
  }
  Process first;
  size_t count = 0;
};

// What the images of a recording add up to.
struct Tally {
  Tally(const RunReceipt& receipt, const ledger::ForgottenImages& forgotten) {
    receipt.for_each_process([&](const Process& process) {
      if (images == 0 || process.pid == receipt.pid) command = process;
      if (images == 0 || display_priority(process) > display_priority(largest)) largest = process;
      ++images;
      calls += process.calls;
      live_bytes += process.leaked_bytes;
      lost_bytes += process.lost_bytes.value_or(0);
      lost_events += process.lost_events;
      if (!process.lost_bytes && process.ended != ledger::EndKind::exec) unscanned.add(process);
      if (process.oom_killed) oom_killed.add(process);
      for (const ledger::BlindSpotNote& spot : process.blind_spots) blind_spots[spot.code].add(process);
    });
    images += forgotten.images;
    calls += forgotten.allocated.blocks;
    live_bytes += forgotten.leaked.bytes;
    lost_bytes += forgotten.lost.bytes;
    lost_events += forgotten.lost_events;
  }
  [[nodiscard]] bool saw_no_heap() const { return calls == 0 && !blind_spots.empty(); }

  size_t images = 0;
  Process command;  // Its last image.
  Process largest;
  uint64_t calls = 0;
  uint64_t live_bytes = 0;
  uint64_t lost_bytes = 0;
  uint64_t lost_events = 0;
  Examples unscanned;  // Without the images that ended in an exec, which never have a last scan.
  Examples oom_killed;
  std::map<std::string, Examples> blind_spots;  // By code.
};

std::string label_of_all(const Examples& examples) {
  const std::string label = label_of(examples.first);
  return examples.count > 1 ? fmt::format("{} and {} more", label, format_count(examples.count - 1)) : label;
}

std::string why_not_scanned(const Process& process) {
  return process.not_scanned.empty() ? "" : ": " + process.not_scanned;
}

// What the figure `lost` leaves out.
void add_scan_gaps(const Receipt& receipt, const Tally& tally, std::vector<std::string>& lines) {
  if (!receipt.heap_recorded || tally.images == 0 || tally.saw_no_heap()) return;
  const Process& command = tally.command;
  if (!command.lost_bytes) {
    lines.push_back(
        fmt::format("lost is unknown, as {} was not scanned{}", label_of(command), why_not_scanned(command)));
    if (tally.lost_bytes != 0) lines.push_back("the images that were scanned lost " + format_bytes(tally.lost_bytes));
    return;
  }
  if (!command.not_scanned.empty()) {
    lines.push_back(fmt::format("lost is from an earlier scan on request, as {} was not scanned at its end{}",
                                label_of(command), why_not_scanned(command)));
  }
  if (tally.unscanned.count == 0) return;
  const Process& first = tally.unscanned.first;
  lines.push_back(fmt::format("lost leaves out {} with no scan, {}{}{}", count_of(tally.unscanned.count, "image"),
                              tally.unscanned.count > 1 ? "such as " : "", label_of(first), why_not_scanned(first)));
}

std::string heap_line(const Receipt& receipt, const Tally& tally) {
  if (tally.images == 0) return "no process was recorded";
  if (tally.saw_no_heap()) return "no allocation could be seen";
  std::string line = label_of(tally.largest);
  if (tally.images > 1) line += " and " + count_of(tally.images - 1, "more image");
  line += fmt::format(": lost {}, peak {}, live at the end {}, {}",
                      tally.command.lost_bytes ? format_bytes(tally.lost_bytes) : "unknown",
                      format_bytes(receipt.peak_bytes), format_bytes(tally.live_bytes), count_of(tally.calls, "call"));
  if (receipt.sample_bytes > 0)
    line += fmt::format(" (estimates, from a sample every {})", format_bytes(receipt.sample_bytes));
  return line;
}

std::string figures_line(const Receipt& receipt, const Tally& tally) {
  std::string line =
      receipt.heap_recorded ? heap_line(receipt, tally) : "allocations were not recorded, as --preload was not given";
  if (receipt.peak_rss_bytes) line += "; peak RSS " + format_bytes(*receipt.peak_rss_bytes);
  if (!receipt.heap_recorded && receipt.usage) line += ", " + format_duration(receipt.wall_ns);
  return line;
}

// One line for each kind, however many processes share it.
void add_blind_spots(const Tally& tally, std::vector<std::string>& lines) {
  for (const auto& [code, images] : tally.blind_spots) {
    const auto spot = std::ranges::find(images.first.blind_spots, code, &ledger::BlindSpotNote::code);
    lines.push_back(fmt::format("not seen in {}: {}", label_of_all(images), spot->cause));
    if (!spot->remedy.empty()) lines.push_back("  what to do: " + spot->remedy);
  }
}

}  // namespace

std::string analyzer_command(std::string_view report, const std::filesystem::path& recording) {
  const bool looks_like_flag = recording.native().starts_with('-');
  const std::string name = shell_quote((looks_like_flag ? "." / recording : recording).native());
  return report.empty() ? "tinyprof-analyze " + name : fmt::format("tinyprof-analyze {} {}", report, name);
}

std::vector<std::string> closing_lines(const RunReceipt& receipt, const std::filesystem::path& recording) {
  const ledger::DroppedPast dropped = ledger::read_dropped_past(recording);
  const Tally tally(receipt, dropped.forgotten);
  std::vector<std::string> lines{figures_line(receipt, tally)};
  if (receipt.heap_recorded && receipt.failure) lines.back() += ", until the recording failed";
  if (tally.oom_killed.count != 0)
    lines.insert(lines.begin(), "the OOM killer killed " + label_of_all(tally.oom_killed));
  add_scan_gaps(receipt, tally, lines);
  add_blind_spots(tally, lines);
  for (const ledger::BlindSpotNote& spot : dropped.forgotten.blind_spots) {
    if (!tally.blind_spots.contains(spot.code))
      lines.push_back("not seen in a process that was dropped: " + spot.cause);
  }
  if (dropped.events_from_ns != 0)
    lines.push_back("--max-size has dropped the events before " + format_duration(dropped.events_from_ns));

  if (tally.lost_events > 0)
    lines.push_back(
        fmt::format("{} events were lost, so these figures are not exact", format_count(tally.lost_events)));

  lines.push_back("next: " + analyzer_command("", recording));
  if (tally.lost_bytes != 0) lines.push_back("  or: " + analyzer_command("leaks", recording));
  if (receipt.files || receipt.compiler_traces)
    lines.push_back("  or: " + analyzer_command("export", recording) + " --to perfetto -o build.pftrace");
  return lines;
}

}  // namespace tinyprof::runner
