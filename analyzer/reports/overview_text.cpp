// The overview as a person reads it.
#include <fmt/format.h>

#include <algorithm>

#include "analyzer/costs/sampling.h"
#include "analyzer/output/chart.h"
#include "analyzer/reports/overview.h"
#include "shared/ledger/names.h"
#include "shared/support/text.h"
#include "shared/support/units.h"

namespace tinyprof::analyzer {
namespace {

constexpr size_t screen_lines = 24;
constexpr size_t command_width = 56;
constexpr size_t max_allocators = 3;
constexpr size_t max_other_images = 2;
// With fewer distinct times than this, a chart over events shows more.
constexpr uint64_t min_charted_ns = 50'000'000;

std::string counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

class OverviewText {
 public:
  OverviewText(const Invocation& invocation, Analysis& analysis, const Overview& overview)
      : invocation_(invocation),
        out_(invocation.out()),
        analysis_(analysis),
        window_(analysis.options().window),
        overview_(overview),
        lead_(*overview.lead),
        totals_(lead_.summary.totals) {}

  void write() {
    analysis_.write_caveats(out_, Format::text);
    title();
    if (!lead_.summary.heap_recorded || (totals_[Cost::calls] == 0 && !lead_.ledger.complete())) {
      out_.print("No allocation was recorded, for the reason above.\n");
      rss_figure();
      if (lead_.resident)
        out_.write(draw_chart(lead_.resident->rss.highest(), format_duration(lead_.resident->rss.start()),
                              format_duration(lead_.ledger.end_ns)));
    } else {
      figures();
      rss_figure();
      chart();
      rss_reason();
    }
    const size_t place_of_sites = out_.buffer().size();
    allocators();
    other_images();
    footnotes();
    next();
    // The sites come last, since they get the room that is left.
    std::string& screen = out_.buffer();
    const size_t taken = std::min<size_t>(screen_lines, std::ranges::count(screen, '\n'));
    screen.insert(std::min(place_of_sites, screen.size()), overview_.sites.text(out_, screen_lines - taken));
  }

 private:
  void title() {
    const Receipt::Process& process = lead_.summary.process;
    std::vector<std::string> facts;
    if (lead_.ledger.process) {
      facts = {fmt::format("pid {}", process.pid), lead_.summary.ending(),
               format_duration(process.end_ns - process.start_ns)};
    }
    facts.push_back(counted(lead_.ledger.events, "event"));
    out_.print("{}{} ({})\n", analysis_.complete() ? out_.styled(Style::good, "complete: ") : "",
               out_.styled(Style::heading, lead_.ledger.process ? lead_.summary.command(command_width) : "a v3 ledger"),
               fmt::join(facts, ", "));
    if (!window_.whole()) out_.print("Only what was allocated in the window: {}\n", window_.describe());
  }

  // With its margin of error, if it is an estimate.
  [[nodiscard]] std::string bytes(Cost cost) const {
    const uint64_t sample_bytes = lead_.ledger.sample_bytes();
    if (sample_bytes == 0 || totals_[cost] == 0) return format_bytes(totals_[cost]);
    return fmt::format("{} ±{:.2g}%", format_bytes(totals_[cost]),
                       std::min(99.0, 100 * relative_error(totals_[cost], sample_bytes)));
  }

  void figure(std::string_view name, const std::string& text) {
    out_.print("  {}{}\n", out_.styled(Style::heading, fmt::format("{:<8}", name)), text);
  }

  void figures() {
    const bool timed = lead_.ledger.end_ns != 0 && totals_[Cost::peak] != 0;
    figure("peak", fmt::format("{} in {}{}", bytes(Cost::peak), counted(totals_.peak_blocks, "block"),
                               timed ? ", at " + format_duration(lead_.profile.peak_time_ns) : ""));
    std::string leaked = fmt::format("{} in {}", bytes(Cost::leaked), counted(totals_.leaked_blocks, "block"));
    if (!lead_.ledger.end || lead_.ledger.end->how == "detach") leaked += ", live when the recording ended";
    if (window_.until || window_.last_seq) leaked += fmt::format("; {} held when the window ended", bytes(Cost::held));
    figure("leaked", leaked);
    std::string calls = fmt::format("{} for {}", format_count(totals_[Cost::calls]), bytes(Cost::bytes));
    if (lead_.ledger.sample_bytes() == 0)
      calls += fmt::format("; {} temporary", format_count(totals_[Cost::temporary]));
    figure("calls", calls);
    if (totals_[Cost::mappings] == 0) return;
    figure("mapped", fmt::format("{} at the end, of the program's own {}", format_bytes(totals_[Cost::mapped]),
                                 counted(totals_[Cost::mappings], "mapping")));
  }

  void rss_figure() {
    if (!lead_.resident) return;
    const uint64_t own = lead_.resident->profiler_bytes;
    figure("RSS", fmt::format("{} at most{}", format_bytes(lead_.resident->peak_bytes),
                              own == 0 ? "" : fmt::format(", with {} of the profiler's", format_bytes(own))));
  }

  void rss_reason() {
    if (!lead_.resident || lead_.resident->reason.empty()) return;
    out_.print("{}\n", lead_.resident->reason);
    if (invocation_.value("RECORDING") == "-") return;
    out_.print("  See: {}{}{}\n", invocation_.next_command("resident"), lead_.resident->flags, lead_flag());
  }

  [[nodiscard]] std::string lead_flag() const {
    const bool needed = overview_.images.size() > 1 && !invocation_.has("--pid");
    return needed ? fmt::format(" --pid {}", lead_.summary.process.pid) : "";
  }

  void chart() {
    const Ledger& ledger = lead_.ledger;
    if (ledger.end_ns >= ledger.start_ns + min_charted_ns) {
      const Timeline& heap = lead_.profile.heap_by_time;
      const std::string first = format_duration(ledger.start_ns);
      const std::string last = format_duration(ledger.end_ns);
      out_.write(lead_.resident
                     ? draw_charts({"heap", heap.highest()}, {"RSS", lead_.resident->rss_during(heap)}, first, last)
                     : draw_chart(heap.highest(), first, last));
    } else {
      out_.write(draw_chart(lead_.profile.heap_by_seq.highest(), "event 1", format_count(ledger.events)));
    }
  }

  void allocators() {
    if (lead_.allocators.empty()) return;
    const size_t listed = std::min(max_allocators, lead_.allocators.size());
    out_.write(list_heading(out_, "Custom allocators", listed, lead_.allocators.size()));
    for (const AllocatorCosts& costs : std::span(lead_.allocators).first(listed)) {
      out_.print("  {} \"{}\": asked for {} in {}, {} at once", ledger::name_of(costs.producer),
                 clipped(terminal_safe(costs.label), 24), format_bytes(costs.asked.bytes), counted(costs.calls, "call"),
                 format_bytes(costs.asked.peak));
      if (lead_.ledger.process) {
        out_.print("; cost {}; retains {}", format_bytes(costs.taken.peak), format_bytes(costs.retained()));
      }
      out_.write("\n");
    }
  }

  void other_images() {
    if (overview_.images.size() == 1) return;
    const std::string title = fmt::format("All {} process images", format_count(overview_.images.size()));
    out_.write(out_.styled(Style::heading, title));
    if (!analysis_.heap_recorded()) return out_.write("\n");
    out_.print(": {} for {}, {} leaked", counted(overview_.totals[Cost::calls], "call"),
               format_bytes(overview_.totals[Cost::bytes]), format_bytes(overview_.totals[Cost::leaked]));
    size_t listed = 0;
    for (const ImageSummary& image : overview_.images) {
      const bool slight = image.heap_recorded && image.totals[Cost::peak] < totals_[Cost::peak] / 100;
      if (image.process.image == lead_.summary.process.image || slight) continue;
      if (listed == 0) out_.write(". The next largest peaks:");
      out_.print("\n{:>11}  pid {}  {}", image.heap_recorded ? format_bytes(image.totals[Cost::peak]) : "unknown",
                 image.process.pid, image.command(command_width));
      if (++listed == max_other_images) break;
    }
    out_.write("\n");
  }

  void footnotes() {
    overview_.leak_filter.write(out_, Format::text);
    if (const std::string module = overview_.sites.unnamed_module(); !module.empty()) {
      const std::string hint = fmt::format("For names in {}, install its debug symbols or give --debug-dir", module);
      out_.print("{}\n", out_.styled(Style::faint, hint));
    }
    std::vector<std::string> notes;
    if (const uint64_t frees = lead_.ledger.untracked_frees; frees != 0) {
      const std::string& origin = lead_.summary.process.origin;
      notes.push_back(fmt::format("{} of blocks from before the {}", counted(frees, "free"),
                                  origin == "fork" || origin == "attach" ? origin : "recording"));
    }
    if (overview_.stacks_without_unwind_info != 0) {
      notes.push_back(counted(overview_.stacks_without_unwind_info, "stack") +
                      " ending at code with no unwind information");
    }
    if (!notes.empty()) out_.print("{}\n", out_.styled(Style::faint, fmt::format("Also: {}", fmt::join(notes, "; "))));
  }

  void next() {
    if (invocation_.value("RECORDING") == "-") return;
    std::string command = invocation_.next_command("resident");
    if (totals_[Cost::calls] != 0) {
      const bool mostly_leaked = !window_.whole() && totals_[Cost::leaked] != 0;
      command = invocation_.next_command("top") + (mostly_leaked ? " --by leaked" : " --by peak");
    }
    out_.print("Next: {}{}\n", command, lead_flag());
  }

  const Invocation& invocation_;
  Output& out_;
  const Analysis& analysis_;
  const Window& window_;
  const Overview& overview_;
  const Overview::Lead& lead_;
  const Costs& totals_;
};

}  // namespace

void write_overview_text(const Invocation& invocation, Analysis& analysis, const Overview& overview) {
  OverviewText(invocation, analysis, overview).write();
}

}  // namespace tinyprof::analyzer
