#include "runner/recording/closing_lines.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "shared/support/text.h"
#include "shared/support/units.h"

namespace tinyprof::runner {
namespace {

using Process = Receipt::Process;

std::string label(const Process& process) {
  const std::string name = process.argv.empty() ? "?" : std::filesystem::path(process.argv.front()).filename().string();
  return fmt::format("{} (pid {})", name, process.pid);
}

std::string heap_line(const Receipt& receipt) {
  const auto most = std::ranges::max_element(receipt.processes, {}, [](const Process& process) {
    return std::tuple(process.peak_bytes, process.calls, !process.blind_spots.empty());
  });
  if (most == receipt.processes.end()) return "no process was recorded";
  if (most->calls == 0 && !most->blind_spots.empty()) return "no allocation could be seen";

  std::string line = label(*most);
  if (receipt.processes.size() > 1)
    line += fmt::format(", the largest of {} images", format_count(receipt.processes.size()));
  // Blocks of a program that is still running are not leaks.
  line += fmt::format(": peak {}, {} {}, {} calls", format_bytes(most->peak_bytes),
                      most->ended == "detach" ? "still live" : "leaked", format_bytes(most->leaked_bytes),
                      format_count(most->calls));
  if (receipt.sample_bytes > 0)
    line += fmt::format(" (estimates, from a sample every {})", format_bytes(receipt.sample_bytes));
  return line;
}

std::string usage_line(const Receipt& receipt) {
  std::string line = "allocations were not recorded, as --preload was not given";
  if (!receipt.usage) return line;
  return fmt::format("{}; peak RSS {}, {}", line, format_bytes(receipt.usage->maxrss_kib * 1024),
                     format_duration(receipt.wall_ns));
}

// One line for each kind, however many processes share it.
void add_blind_spots(const Receipt& receipt, std::vector<std::string>& lines) {
  struct Kind {
    const Process* first;
    const Receipt::BlindSpot* spot;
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
  std::vector<std::string> lines{receipt.heap_recorded ? heap_line(receipt) : usage_line(receipt)};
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
