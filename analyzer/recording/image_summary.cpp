#include "analyzer/recording/image_summary.h"

#include <algorithm>
#include <map>

#include "analyzer/recording/ending.h"
#include "analyzer/render/cells.h"
#include "shared/base/text.h"

namespace tinyprof::analyzer {
namespace {

// A clause, for an image that has no scan.
std::string why_not_scanned(const Receipt::Process& process, const ReplayResult& ledger) {
  if (ledger.end && !ledger.end->not_scanned.empty()) return ledger.end->not_scanned;
  if (!process.not_scanned.empty()) return process.not_scanned;
  if (!ledger.heap_recorded()) return "its allocations were not recorded";
  if (!ledger.process && ledger.events != 0) return "another tool wrote its ledger";
  if (!ledger.end) return "its ledger is still being written, or was cut short";
  return "it was recorded before tinyprof had scans";
}

}  // namespace

Receipt::Process process_of(const RecordedImage& image, const ReplayResult& ledger) {
  Receipt::Process process = image.process;
  if (ledger.process) process.identity() = *ledger.process;
  if (ledger.end) {
    process.ended = ledger.end->how;
    if (ledger.end->exit_code) process.exit_code = ledger.end->exit_code;
    if (!process.signal) process.signal = ledger.end->signal;
    process.oom_killed = ledger.end->oom_killed;
  }
  process.start_ns = ledger.start_ns;
  process.end_ns = std::max(ledger.start_ns, ledger.end_ns);
  return process;
}

ImageSummary::ImageSummary(const RecordedImage& image, const ReplayResult& ledger, const Profile& profile,
                           std::optional<ledger::PeakRss> its_rss)
    : process(process_of(image, ledger)),
      totals(profile.totals),
      rss(its_rss),
      ended_ns(ledger.ended_ns().value_or(UINT64_MAX)),
      peak_time_ns(profile.peak_time_ns),
      events(ledger.events),
      heap_recorded(ledger.heap_recorded()),
      complete(ledger.complete()),
      has_unseen_heap(std::ranges::any_of(ledger.reasons, &Reason::hides_heap)) {
  process.lost_bytes = profile.scan ? std::optional(totals[Cost::lost]) : std::nullopt;
  process.not_scanned = ledger.scans.empty() ? why_not_scanned(process, ledger) : "";
}

std::string command_text(const Receipt::Process& process, size_t width) {
  if (process.argv.empty()) return "unknown program";
  std::vector<std::string> argv = process.argv;
  // The program's folder gives way before its arguments do.
  if (shell_command(argv).size() > width) argv[0] = program_name(argv[0]);
  return clipped(shell_command(argv), width);
}

std::string ending_text(const Receipt::Process& process) {
  if (process.ended == ledger::EndKind::exec) return "exec";
  if (process.ended == ledger::EndKind::detach) return "detached";
  if (process.oom_killed) return "OOM-killed";
  if (process.signal) return signal_name(*process.signal);
  if (process.exit_code) return fmt::format("exit {}", *process.exit_code);
  return process.ended == ledger::EndKind::none ? "unfinished" : "ended";
}

void ImageSummary::add_fields(Row& row) const {
  row.signed_number("pid", process.pid)
      .signed_number("parent_pid", process.parent_pid)
      .number("image", process.image)
      .number("parent_image", process.parent_image)
      .text("origin", name_of(process.origin))
      .texts("argv", process.argv)
      .number("argv_image", process.argv_image)
      .text("ended", name_of(process.ended));
  if (process.exit_code) {
    row.signed_number("exit_code", *process.exit_code);
  } else {
    row.null("exit_code");
  }
  row.number_or_null("signal", process.signal)
      .flag("oom_killed", process.oom_killed)
      .number("start_ns", process.start_ns)
      .number("end_ns", process.end_ns)
      .word("integrity", complete ? "complete" : "incomplete")
      .number("events", events);
  add_heap_totals(row, totals, heap_recorded);
  row.number_or_null("peak_rss_bytes", rss ? std::optional(rss->bytes) : std::nullopt)
      .number_or_null("lost_bytes", process.lost_bytes)
      .text("not_scanned", process.not_scanned);
}

void add_heap_totals(Row& row, const Costs& totals, bool heap_recorded) {
  const auto cost = [&](Cost which) { return heap_recorded ? std::optional(totals[which]) : std::nullopt; };
  row.number_or_null("calls", cost(Cost::calls))
      .number_or_null("bytes", cost(Cost::bytes))
      .number_or_null("peak_bytes", cost(Cost::peak))
      .number_or_null("leaked_bytes", cost(Cost::leaked));
}

std::vector<TreePlace> in_tree_order(std::span<const ImageSummary> images) {
  std::map<uint32_t, size_t> index_of;
  std::vector<std::vector<size_t>> children(images.size());
  std::vector<TreePlace> waiting;
  for (size_t index = 0; index < images.size(); ++index) {
    const Receipt::Process& process = images[index].process;
    const auto parent = index_of.find(process.parent_image);
    parent != index_of.end() ? children[parent->second].push_back(index) : waiting.push_back({index, 0});
    if (process.image != 0) index_of.emplace(process.image, index);
  }
  std::reverse(waiting.begin(), waiting.end());
  std::vector<TreePlace> order;
  while (!waiting.empty()) {
    const auto [index, depth] = order.emplace_back(waiting.back());
    waiting.pop_back();
    for (auto child = children[index].rbegin(); child != children[index].rend(); ++child) {
      waiting.push_back({*child, images[*child].process.pid == images[index].process.pid ? depth : depth + 1});
    }
  }
  return order;
}

}  // namespace tinyprof::analyzer
