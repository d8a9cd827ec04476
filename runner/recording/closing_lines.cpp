#include "runner/recording/closing_lines.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "runner/recording/image_label.h"
#include "shared/base/text.h"
#include "shared/base/units.h"

namespace tinyprof::runner {
namespace {

using Process = Receipt::Process;

// What the scans of a recording's images add up to.
struct ScanSummary {
  const Process* command = nullptr;  // Its last image.
  uint64_t lost_bytes = 0;
  std::vector<const Process*> unscanned;  // Without the images that ended in an exec, which never have a last scan.
};

ScanSummary summarize_scans(const Receipt& receipt) {
  ScanSummary summary;
  for (const Process& process : receipt.processes) {
    if (summary.command == nullptr || process.pid == receipt.pid) summary.command = &process;
    summary.lost_bytes += process.lost_bytes.value_or(0);
    if (!process.lost_bytes && process.ended != ledger::EndKind::exec) summary.unscanned.push_back(&process);
  }
  return summary;
}

bool saw_no_heap(const Receipt& receipt) {
  return std::ranges::all_of(receipt.processes, [](const Process& process) { return process.calls == 0; }) &&
         std::ranges::any_of(receipt.processes, [](const Process& process) { return !process.blind_spots.empty(); });
}

std::string why_not_scanned(const Process& process) {
  return process.not_scanned.empty() ? "" : ": " + process.not_scanned;
}

// What the figure `lost` leaves out.
void add_scan_gaps(const Receipt& receipt, const ScanSummary& scans, std::vector<std::string>& lines) {
  if (!receipt.heap_recorded || scans.command == nullptr || saw_no_heap(receipt)) return;
  const Process& command = *scans.command;
  if (!command.lost_bytes) {
    lines.push_back(
        fmt::format("lost is unknown, as {} was not scanned{}", label_of(command), why_not_scanned(command)));
    if (scans.lost_bytes != 0) lines.push_back("the images that were scanned lost " + format_bytes(scans.lost_bytes));
    return;
  }
  if (!command.not_scanned.empty()) {
    lines.push_back(fmt::format("lost is from an earlier scan on request, as {} was not scanned at its end{}",
                                label_of(command), why_not_scanned(command)));
  }
  if (scans.unscanned.empty()) return;
  const Process& first = *scans.unscanned.front();
  lines.push_back(fmt::format("lost leaves out {} with no scan, {}{}{}", count_of(scans.unscanned.size(), "image"),
                              scans.unscanned.size() > 1 ? "such as " : "", label_of(first), why_not_scanned(first)));
}

std::string heap_line(const Receipt& receipt, const ScanSummary& scans) {
  if (scans.command == nullptr) return "no process was recorded";
  if (saw_no_heap(receipt)) return "no allocation could be seen";
  uint64_t calls = 0;
  uint64_t live_bytes = 0;
  for (const Process& process : receipt.processes) {
    calls += process.calls;
    live_bytes += process.leaked_bytes;
  }

  std::string line = label_of(*std::ranges::max_element(receipt.processes, {}, display_priority));
  if (const size_t others = receipt.processes.size() - 1; others != 0) line += " and " + count_of(others, "more image");
  line += fmt::format(": lost {}, peak {}, live at the end {}, {}",
                      scans.command->lost_bytes ? format_bytes(scans.lost_bytes) : "unknown",
                      format_bytes(receipt.peak_bytes), format_bytes(live_bytes), count_of(calls, "call"));
  if (receipt.sample_bytes > 0)
    line += fmt::format(" (estimates, from a sample every {})", format_bytes(receipt.sample_bytes));
  return line;
}

std::string figures_line(const Receipt& receipt, const ScanSummary& scans) {
  std::string line =
      receipt.heap_recorded ? heap_line(receipt, scans) : "allocations were not recorded, as --preload was not given";
  if (receipt.peak_rss_bytes) line += "; peak RSS " + format_bytes(*receipt.peak_rss_bytes);
  if (!receipt.heap_recorded && receipt.usage) line += ", " + format_duration(receipt.wall_ns);
  return line;
}

// One line for each kind, however many processes share it.
void add_blind_spots(const Receipt& receipt, std::vector<std::string>& lines) {
  struct Kind {
    const Process* first;
    const ledger::BlindSpotNote* spot;
    size_t count;
  };
  std::map<std::string, Kind> kinds;
  for (const Process& process : receipt.processes) {
    for (const auto& spot : process.blind_spots)
      ++kinds.try_emplace(spot.code, Kind{&process, &spot, 0}).first->second.count;
  }
  for (const auto& [code, kind] : kinds) {
    const std::string others = kind.count > 1 ? fmt::format(" and {} more", format_count(kind.count - 1)) : "";
    lines.push_back(fmt::format("not seen in {}{}: {}", label_of(*kind.first), others, kind.spot->cause));
    if (!kind.spot->remedy.empty()) lines.push_back("  what to do: " + kind.spot->remedy);
  }
}

}  // namespace

std::string analyzer_command(std::string_view report, const std::filesystem::path& recording) {
  const bool looks_like_flag = recording.native().starts_with('-');
  const std::string name = shell_quote((looks_like_flag ? "." / recording : recording).native());
  return report.empty() ? "tinyprof-analyze " + name : fmt::format("tinyprof-analyze {} {}", report, name);
}

std::vector<std::string> closing_lines(const Receipt& receipt, const std::filesystem::path& recording) {
  const ScanSummary scans = summarize_scans(receipt);
  std::vector<std::string> lines{figures_line(receipt, scans)};
  if (receipt.heap_recorded && receipt.failure) lines.back() += ", until the recording failed";
  add_scan_gaps(receipt, scans, lines);
  add_blind_spots(receipt, lines);

  uint64_t lost = 0;
  for (const Process& process : receipt.processes) lost += process.lost_events;
  if (lost > 0) lines.push_back(fmt::format("{} events were lost, so these figures are not exact", format_count(lost)));

  lines.push_back("next: " + analyzer_command("", recording));
  if (scans.lost_bytes != 0) lines.push_back("  or: " + analyzer_command("leaks", recording));
  if (receipt.files || receipt.compiler_traces)
    lines.push_back("  or: " + analyzer_command("export", recording) + " --to perfetto -o build.pftrace");
  return lines;
}

}  // namespace tinyprof::runner
