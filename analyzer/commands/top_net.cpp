#include "analyzer/commands/top_net.h"

#include <algorithm>

#include "shared/base/units.h"

namespace tinyprof::analyzer {

void write_net_notes(const RecordingSum& sum, Output& out) {
  const NetMeter::Totals net = sum.net();
  out.print("From {} to {}", format_bytes(net.held_before), format_bytes(net.held_after));
  if (const uint64_t margin = net.margin(sum.sample_bytes()); margin != 0)
    out.print("; the difference is good to ±{} (95% confidence)", format_bytes(margin));
  if (net.begun != 0) out.print("; {} began in between", count_of(net.begun, "process image"));
  if (net.ended != 0) out.print("; {} ended in between", count_of(net.ended, "process image"));
  out.write(".\n");
  if (net.left_by_ended != 0) {
    out.line(Style::warning, "{} of that was left by processes that ended earlier; --until=-1s leaves them out.",
             format_bytes(net.left_by_ended));
  }
  if (net.was_attached) {
    out.line(Style::faint, "Blocks from before the attach are unknown, so a site that replaces them seems to grow.");
  }
}

bool write_shutdown_advice(const TopOptions& options, const RecordingSum& sum, Output& out) {
  constexpr uint64_t least_notable = 64 << 10;
  const auto exits_in_window = [](const TreeProfiler& tree) {
    const Window& window = tree.analysis().window();
    const Receipt::Process& process = tree.primary_summary().process;
    return !window.until && !window.last_seq && process.ended == ledger::EndKind::exit && !process.signal;
  };
  // A replay for net may start at a checkpoint, and so miss the peak.
  uint64_t peak = std::max(sum.totals()[Cost::peak], sum.net().held_before);
  for (const TreeProfiler& tree : sum.trees()) peak = std::max(peak, tree.primary().image.process.peak_bytes);
  const uint64_t at_end = sum.net().held_after;
  if (!std::ranges::all_of(sum.trees(), exits_in_window) || peak < least_notable || at_end > peak / 10) return false;
  out.line(Style::warning,
           "The program freed nearly all its heap before it exited, so give --until a moment before that.");
  const auto peaks_in_window = [](const TreeProfiler& tree) {
    if (tree.analysis().events_read().from_ns() != 0) return false;
    const uint64_t since_ns = tree.net().since_ns;
    return since_ns == 0 || (tree.primary().ledger.skipped.empty() && tree.figures().peak_time_ns > since_ns);
  };
  if (sum.can_replay_again() && std::ranges::all_of(sum.trees(), peaks_in_window))
    out.print("Next: {} --until peak\n", options.next.top(Cost::net));
  return true;
}

}  // namespace tinyprof::analyzer
