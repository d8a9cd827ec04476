// The overview as a person reads it.
#include <fmt/format.h>

#include <algorithm>

#include "analyzer/commands/overview.h"
#include "analyzer/costs/sampling.h"
#include "analyzer/render/cells.h"
#include "analyzer/render/chart.h"
#include "shared/base/text.h"
#include "shared/base/units.h"
#include "shared/ledger/model/names.h"

namespace tinyprof::analyzer {
namespace {

constexpr size_t screen_lines = 24;
constexpr size_t command_width = 56;
constexpr size_t max_allocators = 3;
constexpr size_t max_listed_images = 3;
// With fewer distinct times than this, a chart over events shows more.
constexpr uint64_t min_charted_ns = 50'000'000;

class OverviewText {
 public:
  OverviewText(const Query& query, const Overview& overview, Output& out)
      : query_(query),
        out_(out),
        analysis_(overview.tree.analysis()),
        window_(overview.tree.analysis().window()),
        overview_(overview),
        figures_(overview.tree.figures()),
        totals_(figures_.totals),
        primary_(overview.tree.primary()),
        primary_summary_(overview.tree.primary_summary()),
        is_tree_(figures_.images.size() > 1) {}

  void write() {
    analysis_.write_caveats(out_);
    title();
    if (has_heap()) {
      heap_figures();
    } else {
      out_.print("No allocation was recorded, for the reason above.\n");
    }
    rss_figure();
    largest_images();
    chart();
    if (overview_.unseen) {
      out_.print("{}.\n", out_.styled(Style::warning, overview_.unseen->notice()));
    } else if (overview_.resident && !overview_.resident->reason.empty()) {
      out_.print("{}\n", overview_.resident->reason);
      if (analysis_.can_replay_again() && next() != resident_command()) out_.print("  See: {}\n", resident_command());
    }
    pools();
    const size_t place_of_sites = out_.buffer().size();
    allocators();
    footnotes();
    if (const std::string command = next(); !command.empty()) out_.print("Next: {}\n", command);

    // The lists of sites are made last, since they get the room that is left.
    std::string& screen = out_.buffer();
    const size_t taken = std::min<size_t>(screen_lines, std::ranges::count(screen, '\n'));
    screen.insert(std::min(place_of_sites, screen.size()), overview_.sites.text(out_, screen_lines - taken));
  }

 private:
  [[nodiscard]] bool has_heap() const {
    return analysis_.heap_recorded() && (totals_[Cost::calls] != 0 || analysis_.complete());
  }

  void title() {
    const ImageSummary& named = figures_.images[analysis_.recording().main];
    std::vector<std::string> facts;
    if (primary_.ledger.process) {
      facts = {is_tree_ ? count_of(analysis_.events_read().images(), "process image")
                        : fmt::format("pid {}", named.process.pid),
               named.ending(), time_span()};
    }
    facts.push_back(count_of(analysis_.events_read().events(), "event"));
    out_.print("{}{} ({})\n", analysis_.complete() ? out_.styled(Style::good, "complete: ") : "",
               out_.styled(Style::heading, primary_.ledger.process ? named.command(command_width) : "a v3 ledger"),
               fmt::join(facts, ", "));
    if (!window_.whole()) out_.print("Only what was allocated in the window: {}\n", window_.describe());
  }

  // Like every other time, it counts from the start of the run.
  [[nodiscard]] std::string time_span() const {
    uint64_t end_ns = 0;
    for (const ImageSummary& image : figures_.images) end_ns = std::max(end_ns, image.process.end_ns);
    const Receipt::Process& first = figures_.images.front().process;
    if (first.parent_image == 0) return format_duration(end_ns);
    return fmt::format("from {} to {}", format_duration(first.start_ns), format_duration(end_ns));
  }

  // With its margin of error, if it is an estimate.
  [[nodiscard]] std::string bytes(Cost cost) const {
    const uint64_t sample_bytes = analysis_.sample_bytes();
    if (sample_bytes == 0 || totals_[cost] == 0) return format_bytes(totals_[cost]);
    const double percent = 100 * relative_error(cost, totals_[cost], sample_bytes);
    return fmt::format("{} ±{:.{}f}%", format_bytes(totals_[cost]), percent, percent < 10 ? 1 : 0);
  }

  void figure(std::string_view name, const std::string& text) {
    out_.print("  {}{}\n", out_.styled(Style::heading, fmt::format("{:<8}", name)), text);
  }

  void lost_figure() {
    const ScanCoverage& scans = overview_.tree.scans();
    if (!scans.any()) return figure("lost", "unknown, with no scan: " + terminal_safe(scans.why_not()));
    figure("lost", fmt::format("{} in {}; {} is still reachable", format_bytes(totals_[Cost::lost]),
                               count_of(totals_.blocks(Cost::lost), "block"), format_bytes(totals_[Cost::reachable])));
    for (const std::string& notice : scans.notices()) {
      figure("", out_.styled(scans.has_command() ? Style::faint : Style::warning, notice));
    }
  }

  void heap_figures() {
    lost_figure();
    std::string peak = fmt::format("{} in {}", bytes(Cost::peak), count_of(totals_.blocks(Cost::peak), "block"));
    if (primary_.ledger.end_ns != 0 && totals_[Cost::peak] != 0)
      peak += ", at " + format_duration(figures_.peak_time_ns);
    figure("peak", is_tree_ ? peak + ", over all images at that moment" : peak);

    std::string leaked = fmt::format("{} in {}", bytes(Cost::leaked), count_of(totals_.blocks(Cost::leaked), "block"));
    const bool ran_on = !primary_.ledger.end || primary_.ledger.end->how == ledger::EndKind::detach;
    leaked += fmt::format(", live {}, whether lost or not", ran_on ? "when the recording ended" : "at the end");
    if (window_.until || window_.last_seq) leaked += fmt::format("; {} held when the window ended", bytes(Cost::held));
    figure("leaked", leaked);
    if (!overview_.growth.sites().empty())
      figure("grows", out_.styled(Style::warning, overview_.growth.text()) + "; see `timeline`");

    std::string calls = fmt::format("{} for {}", format_count(totals_[Cost::calls]), bytes(Cost::bytes));
    if (analysis_.sample_bytes() == 0) calls += fmt::format("; {} temporary", format_count(totals_[Cost::temporary]));
    figure("calls", calls);

    if (totals_[Cost::mappings] == 0) return;
    figure("mapped", fmt::format("{} at the end, of the program's own {}", format_bytes(totals_[Cost::mapped]),
                                 count_of(totals_[Cost::mappings], "mapping")));
  }

  void rss_figure() {
    if (!figures_.rss) return;
    const uint64_t own = figures_.rss->profiler_bytes;
    figure("RSS", fmt::format("{} at most{}", format_bytes(figures_.rss->bytes),
                              own == 0 ? "" : fmt::format(", not counting {} of the profiler's", format_bytes(own))));
  }

  // The primary image comes first. The others are listed if they have 1% of its size.
  void largest_images() {
    if (!is_tree_) return;
    const auto size = [this](const ImageSummary& image) {
      return has_heap() ? image.totals[Cost::peak] : image.rss_bytes();
    };
    std::vector<const ImageSummary*> listed;
    for (const ImageSummary& image : figures_.images) {
      if (&image == &primary_summary_ || size(image) > size(primary_summary_) / 100) listed.push_back(&image);
    }
    std::ranges::stable_sort(listed, std::greater<>(), [&](const ImageSummary* image) {
      return std::pair(image == &primary_summary_, size(*image));
    });
    listed.resize(std::min(max_listed_images, listed.size()));
    out_.write(list_heading(out_, "Largest images, each at its own peak; the chart is of the first", listed.size(),
                            figures_.images.size()));
    for (const ImageSummary* image : listed) {
      out_.print("{:>11} heap {:>10} RSS  pid {}  {}{}\n",
                 image->has_unseen_heap && image->totals[Cost::calls] == 0 ? "unknown"
                                                                           : format_bytes(image->totals[Cost::peak]),
                 image->rss ? format_bytes(image->rss->bytes) : "unknown", image->process.pid,
                 image->command(command_width), image->process.signal ? " (" + image->ending() + ")" : "");
    }
  }

  void chart() {
    const ReplayResult& ledger = primary_.ledger;
    const std::optional<ResidentSummary>& resident = overview_.resident;
    const Timeline& heap = primary_.profile.heap_by_time;
    const std::string first = format_duration(heap.start());
    const std::string last = format_duration(ledger.window_end_ns.value_or(ledger.end_ns));
    if (!has_heap() || primary_summary_.totals[Cost::calls] == 0) {
      if (resident) out_.write(draw_chart(resident->rss.highest(), format_duration(resident->rss.start()), last));
    } else if (ledger.end_ns < ledger.start_ns + min_charted_ns && ledger.dropped_events == 0 &&
               (!ledger.process || analysis_.window().whole())) {
      out_.write(draw_chart(primary_.profile.heap_by_seq.highest(), "event 1", format_count(ledger.events)));
    } else {
      out_.write(resident ? draw_charts({"heap", heap.highest()}, {"RSS", resident->rss_during(heap)}, first, last)
                          : draw_chart(heap.highest(), first, last));
    }
  }

  void pools() {
    for (const PoolSites& pool : overview_.pools) {
      out_.write(pool.text(out_));
      if (next() != pool.command) out_.print("  See: {}\n", pool.command);
    }
  }

  void allocators() {
    std::vector<AllocatorCosts> all = overview_.allocators;
    // Every GLib program has this one, and nobody asked for it. If it holds much, its sites are listed above.
    std::erase_if(all, [](const AllocatorCosts& costs) { return costs.label == glib_pool; });
    if (all.empty()) return;
    const size_t listed = std::min(max_allocators, all.size());
    out_.write(list_heading(out_, "Custom allocators", listed, all.size()));
    for (const AllocatorCosts& costs : std::span(all).first(listed)) {
      out_.print("  {} \"{}\": asked for {} in {}, {} at once", name_of(costs.producer),
                 clipped(terminal_safe(costs.label), 24), format_bytes(costs.asked.bytes),
                 count_of(costs.calls, "call"), format_bytes(costs.asked.peak));
      if (primary_.ledger.process) {
        out_.print("; cost {}; retains {}", format_bytes(costs.taken.peak), format_bytes(costs.retained()));
      }
      out_.write("\n");
    }
  }

  void footnotes() {
    overview_.tree.leaks().write(out_);
    if (const std::string module = overview_.sites.unnamed_module(); !module.empty()) {
      out_.line(Style::faint, "For names in {}, install its debug symbols, or give --debug-dir or --debuginfod",
                module);
    }
    overview_.sites.write_missing_flags(out_);
    if (const uint64_t images = overview_.images_without_libunwind; images != 0) {
      out_.line(Style::warning, "{} could not load libunwind.so.8, and used the fast unwinder",
                count_of(images, "process image"));
    }
    std::vector<std::string> notes;
    if (overview_.images_by_libunwind != 0) notes.emplace_back("stacks taken by libunwind");
    if (const uint64_t frees = overview_.untracked_frees; frees != 0) {
      const Origin origin = primary_summary_.process.origin;
      const bool joined_late = origin == Origin::fork || origin == Origin::attach;
      notes.push_back(fmt::format("{} of blocks from before the {}", count_of(frees, "free"),
                                  is_tree_      ? "fork or attach"
                                  : joined_late ? name_of(origin)
                                                : "recording"));
    }
    if (overview_.stacks_without_unwind_info != 0) {
      notes.push_back(count_of(overview_.stacks_without_unwind_info, "stack") +
                      " ending at code with no unwind information");
    }
    if (!notes.empty()) out_.line(Style::faint, "Also: {}", fmt::join(notes, "; "));
  }

  [[nodiscard]] std::string resident_command() const {
    return query_.next.report("resident") + query_.next.wrappers +
           (overview_.resident ? overview_.resident->flags : "");
  }

  // The report on the largest finding, or nothing if each would be empty.
  [[nodiscard]] std::string next() const {
    constexpr uint64_t slight_peak = 1 << 20;
    constexpr uint64_t many_calls = 100'000;
    if (!analysis_.can_replay_again()) return {};
    if (overview_.unseen_is_ranked) return query_.next.top(Cost::resident);
    // The scan sees a pool's slabs and not its blocks, so the leaks report would blame whoever refilled it.
    const bool has_leaks = totals_[Cost::lost] != 0 && !overview_.unseen;
    const auto lost_slabs = overview_.refills.most_of(Cost::lost);
    for (const PoolSites& pool : overview_.pools) {
      const PoolSites::Finding& first = pool.findings.front();
      const bool is_largest = pool.took_most_of_heap || first.total > totals_[first.cost] / 2;
      if (has_leaks ? lost_slabs && lost_slabs->pool == pool.name : is_largest && !overview_.unseen)
        return pool.command;
    }
    if (has_leaks) return query_.next.leaks();
    if (const std::optional<ResidentSummary>& resident = overview_.resident) {
      const bool mostly_not_heap =
          !resident->reason.empty() && figures_.rss && totals_[Cost::peak] < figures_.rss->bytes / 2;
      if (mostly_not_heap || overview_.unseen || totals_[Cost::calls] == 0) return resident_command();
    }
    if (totals_[Cost::calls] == 0) return totals_[Cost::mappings] == 0 ? "" : query_.next.top(Cost::mappings);
    if (totals_[Cost::peak] == 0 || (totals_[Cost::peak] < slight_peak && totals_[Cost::calls] >= many_calls)) {
      return query_.next.top(Cost::calls);
    }
    const bool mostly_leaked = totals_[Cost::leaked] > (window_.whole() ? totals_[Cost::peak] / 2 : 0);
    if (mostly_leaked && window_.whole() && overview_.tree.scans().has_retainers())
      return query_.next.report("retainers") + query_.next.wrappers;
    if (window_.since && !window_.first_seq && (window_.until || mostly_leaked)) return query_.next.top(Cost::net);
    return query_.next.top(mostly_leaked ? Cost::leaked : Cost::peak);
  }

  const Query& query_;
  Output& out_;
  const Analysis& analysis_;
  const Window& window_;
  const Overview& overview_;
  const TreeFigures& figures_;
  const Costs& totals_;
  const ImageProfile& primary_;
  const ImageSummary& primary_summary_;
  bool is_tree_;
};

}  // namespace

void write_overview_text(const Query& query, const Overview& overview, Output& out) {
  OverviewText(query, overview, out).write();
}

}  // namespace tinyprof::analyzer
