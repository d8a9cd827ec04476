// `timeline`: the heap, RSS and each large site over time, with the sites that grow steadily first.
#include <algorithm>

#include "analyzer/attribution/site_histories.h"
#include "analyzer/commands/commands.h"
#include "analyzer/costs/steady_growth.h"
#include "analyzer/figures/totals_over_time.h"
#include "analyzer/figures/unknowns.h"
#include "analyzer/render/cells.h"
#include "analyzer/render/chart.h"
#include "analyzer/render/table.h"

namespace tinyprof::analyzer {
namespace {

class TimelineReport {
 public:
  TimelineReport(const TimelineOptions& options, Output& out)
      : options_(options), out_(out), tree_(options, {}), window_(tree_.analysis().window()) {}

  void write() {
    const TimeSteps steps = replay();
    heap_ = heap_over_time_.highest(steps);
    // Images may have their highest at different moments of one step.
    if (!has_earlier_blocks_) {
      for (uint64_t& bytes : heap_) bytes = std::min(bytes, tree_.figures().totals[Cost::peak]);
    }
    rss_ = rss_over_time(tree_, steps);
    sites_ = histories_.all();
    site_count_ = sites_.size();
    steady_count_ = std::ranges::count(sites_, true, &SiteHistory::is_steady);
    sites_.resize(std::min<uint64_t>(sites_.size(), options_.max_sites));
    tree_.analysis().write_caveats(out_);
    out_.is_text() ? write_text(steps) : write_jsonl(steps);
  }

 private:
  TimeSteps replay() {
    for (const RecordedImage& image : tree_.analysis().images()) {
      HistoryCounter counter(window_);
      const auto added = tree_.add(image, {&counter});
      const std::optional<HistoryCounter::Result> history = counter.take();
      if (!history) continue;
      SiteFinder finder(added->ledger, added->profile, options_.wrappers);
      histories_.add(added->ledger, added->profile, finder, *history);
      heap_over_time_.add(history->heap ? *history->heap : added->profile.heap_by_time, added->ledger.ended_ns());
      has_earlier_blocks_ |= history->heap.has_value();
    }
    tree_.finish();
    tree_.analysis().require_heap();
    const std::optional<TimeSteps>& steps = histories_.steps();
    if (steps && steps->end_ns != 0) return *steps;
    throw Error("MissingTimes",
                steps ? "the events have no times; the overview charts the heap over their numbers"
                      : "there is no event to show",
                options_.recording.path);
  }

  void write_jsonl(const TimeSteps& steps) {
    for (const SiteHistory& site : sites_) {
      Row row(out_, "timeline_site");
      site.add_fields(row);
      row.list("step_bytes", site.levels);
    }
    for (size_t step = 0; step < steps.size(); ++step) {
      Row(out_, "timeline_step")
          .number("time_ns", steps.start_of(step))
          .number("heap_bytes", heap_[step])
          .number_or_null("rss_bytes", rss_[step]);
    }
  }

  [[nodiscard]] std::string verdict() const {
    if (steady_count_ != 0) {
      const SiteHistory& first = sites_.front();
      return fmt::format("{} grows steadily, by {}{}", site_text(first.place), rate_text(first.bytes_per_second),
                         steady_count_ == 1 ? "" : fmt::format("; {} in all", count_of(steady_count_, "site")));
    }
    return histories_.can_judge() || site_count_ == 0 ? "No site grows steadily"
                                                      : "This is too short a time to tell what grows steadily";
  }

  void write_text(const TimeSteps& steps) {
    constexpr size_t chart_width = 24;
    constexpr size_t site_width = 46;
    out_.line(Style::heading, "{}", verdict());
    write_scope();

    using enum Table::Column::Alignment;
    StyledTable table({{right, 11, 0}, {right}, {left}, {left}, {left}});
    const std::string first = format_duration(steps.start_ns);
    const std::string axis = fmt::format("{}{:>{}}", steps.start_ns == 0 ? "0" : first, format_duration(steps.end_ns),
                                         chart_width - (steps.start_ns == 0 ? 1 : first.size()));
    table.add({"highest", steady_count_ == 0 ? "" : "growth", axis}, Style::faint);
    const auto add_total = [&](const char* name, std::span<const uint64_t> values) {
      if (const uint64_t highest = std::ranges::max(values); highest != 0)
        table.add({format_bytes(highest), "", draw_sparkline(values, chart_width), name}, Style::heading);
    };
    add_total(window_.pool ? "pool" : "heap", heap_);
    std::vector<uint64_t> rss(rss_.size());
    std::ranges::transform(rss_, rss.begin(), [](std::optional<uint64_t> bytes) { return bytes.value_or(0); });
    add_total("RSS", rss);
    for (const SiteHistory& site : sites_) {
      table.add(
          {format_bytes(site.highest), site.is_steady ? "+" + rate_text(site.bytes_per_second) : "",
           draw_sparkline(site.levels, chart_width), function_cell(site.place, site_width), location_text(site.place)},
          site.is_steady ? Style::warning : Style::plain);
    }
    table.write(out_);
    const size_t more = site_count_ - sites_.size();
    out_.line(Style::faint, "Each chart has its own scale{}",
              more == 0 ? "" : fmt::format("; --top shows more of the {} sites", format_count(site_count_)));
    write_next();
  }

  void write_scope() {
    if (const size_t images = tree_.figures().images.size(); images > 1)
      out_.print("Summed over {}; --pid or --process picks some.\n", count_of(images, "process image"));
    if (!window_.whole()) {
      out_.print("{}: {}\n",
                 has_earlier_blocks_ && !window_.scope ? "With the blocks that were live before the window"
                                                       : "Only what was allocated in the window",
                 window_.describe());
    }
    if (const auto unseen = UnseenHeap::of(tree_.analysis(), tree_.figures()))
      out_.line(Style::warning, "{}.", unseen->notice());
  }

  // The callers of the first site. In a window, `top` has only the blocks that were made in it.
  void write_next() {
    if (sites_.empty() || !tree_.analysis().can_replay_again() || sites_.front().place.function == no_stack_name)
      return;
    const SiteHistory& site = sites_.front();
    const Cost cost = site.at_end > site.highest / 2 ? Cost::held : Cost::bytes;
    if (has_earlier_blocks_ && !site.is_steady) return;
    out_.print("Next: {} --match {} --depth 6\n", options_.next.top(cost), shell_quote(pattern_for(site.place)));
  }

  const TimelineOptions& options_;
  Output& out_;
  TreeProfiler tree_;
  const Window& window_;
  SiteHistories histories_;
  HeapOverTime heap_over_time_;
  bool has_earlier_blocks_ = false;
  std::vector<uint64_t> heap_;
  std::vector<std::optional<uint64_t>> rss_;
  std::vector<SiteHistory> sites_;
  size_t site_count_ = 0;
  size_t steady_count_ = 0;
};

}  // namespace

void write_timeline(const TimelineOptions& options, Output& out) { TimelineReport(options, out).write(); }

}  // namespace tinyprof::analyzer
