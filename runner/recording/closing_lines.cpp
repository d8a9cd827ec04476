#include "runner/recording/closing_lines.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "shared/base/text.h"
#include "shared/base/units.h"

namespace tinyprof::runner {
namespace {

using Process = Receipt::Process;

std::string label(const Process& process) {
  const std::string name = process.argv.empty() ? "?" : std::filesystem::path(process.argv.front()).filename().string();
  return fmt::format("{} (pid {})", name, process.pid);
}

std::string heap_line(const Receipt& receipt) {
  if (receipt.processes.empty()) return "no process was recorded";
  uint64_t calls = 0;
  uint64_t leaked_bytes = 0;
  bool has_blind_spots = false;
  for (const Process& process : receipt.processes) {
    calls += process.calls;
    leaked_bytes += process.leaked_bytes;
    has_blind_spots |= !process.blind_spots.empty();
  }
  if (calls == 0 && has_blind_spots) return "no allocation could be seen";

  const Process& largest = *std::ranges::max_element(receipt.processes, {}, display_priority);
  std::string line = label(largest);
  if (const size_t others = receipt.processes.size() - 1; others != 0) line += " and " + count_of(others, "more image");
  // Blocks of a program that is still running are not leaks.
  line += fmt::format(": peak {}, {} {}, {}", format_bytes(receipt.peak_bytes),
                      largest.ended == ledger::EndKind::detach ? "still live" : "leaked", format_bytes(leaked_bytes),
                      count_of(calls, "call"));
  if (receipt.sample_bytes > 0)
    line += fmt::format(" (estimates, from a sample every {})", format_bytes(receipt.sample_bytes));
  return line;
}

std::string figures_line(const Receipt& receipt) {
  std::string line =
      receipt.heap_recorded ? heap_line(receipt) : "allocations were not recorded, as --preload was not given";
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
    lines.push_back(fmt::format("not seen in {}{}: {}", label(*kind.first), others, kind.spot->cause));
    if (!kind.spot->remedy.empty()) lines.push_back("  what to do: " + kind.spot->remedy);
  }
}

}  // namespace

std::vector<std::string> closing_lines(const Receipt& receipt, const std::filesystem::path& recording) {
  std::vector<std::string> lines{figures_line(receipt)};
  if (receipt.heap_recorded && receipt.failure) lines.back() += ", until the recording failed";
  add_blind_spots(receipt, lines);

  uint64_t lost = 0;
  for (const Process& process : receipt.processes) lost += process.lost_events;
  if (lost > 0) lines.push_back(fmt::format("{} events were lost, so these figures are not exact", format_count(lost)));

  const bool looks_like_flag = recording.native().starts_with('-');
  const std::string name = shell_quote((looks_like_flag ? "." / recording : recording).native());
  lines.push_back("next: tinyprof-analyze " + name);
  if (receipt.files || receipt.compiler_traces) {
    lines.push_back("  or: tinyprof-analyze export " + name + " --to perfetto -o build.pftrace");
  }
  return lines;
}

}  // namespace tinyprof::runner
