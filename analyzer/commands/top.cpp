// `top`: call sites ranked by one cost, with their callers.
#include <algorithm>

#include "analyzer/attribution/stack_matcher.h"
#include "analyzer/commands/commands.h"
#include "analyzer/costs/histograms.h"
#include "analyzer/figures/pools.h"
#include "analyzer/figures/runtime_flags.h"
#include "analyzer/figures/unknowns.h"
#include "analyzer/render/cells.h"
#include "analyzer/render/table.h"
#include "analyzer/resident/explanation.h"
#include "shared/attribution/function_names.h"
#include "shared/base/text.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

class TopReport {
 public:
  TopReport(const TopOptions& options, Output& out)
      : options_(options),
        out_(out),
        cost_(info(options.cost)),
        tree_(options, {.costs = {options.cost},
                        .split = split_for(options.grouping),
                        .at = options.at,
                        .charger =
                            [this](const ImageProfile& image, auto costs) {
                              if (costs.front() == cost_.cost) charge(image);
                            }}),
        analysis_(tree_.analysis()),
        ranking_(options.grouping,
                 options.max_callers == 0 ? 0 : std::min<uint64_t>(options.depth, ledger::max_frames)) {}

  void write() {
    add_images();
    total_ = tree_.finish().totals[cost_.cost];
    analysis_.require_heap();
    if (options_.grouping == Grouping::thread_name && !has_thread_names_)
      throw missing_thread_names(analysis_.recording().path);
    if (needs_scan(cost_.cost)) tree_.scans().require(cost_.name);
    unseen_ = UnseenHeap::of(analysis_, tree_.figures());
    refills_of_pool_ = refills_.most_of(cost_.cost);
    analysis_.write_caveats(out_);
    const std::vector<Site> sites = ranking_.top(options_.max_sites, options_.max_callers);
    out_.is_text() ? write_text(sites) : write_rows(sites);
  }

 private:
  void charge(const ImageProfile& image) {
    has_thread_names_ |= image.ledger.threads.has_names();
    std::vector<Charge> costs = charges(image.profile, cost_.cost);
    cut_short_ += cut_short(image.ledger, costs);
    missing_flags_.add(image.ledger, costs);
    StackMatcher matcher(image.ledger, options_.patterns);
    std::erase_if(costs,
                  [&](const Charge& charge) { return !options_.patterns.empty() && !matcher.match(charge.stack); });
    refills_.add(image.image, cost_.cost, costs);
    SiteFinder finder(image.ledger, image.profile, options_.wrappers);
    ranking_.add(image.ledger, finder, costs);
  }

  void add_images() {
    for (const RecordedImage& image : analysis_.images()) {
      HistogramCounter counter;
      std::vector<Consumer*> consumers;
      if (options_.histograms) consumers.push_back(&counter);
      if (!analysis_.window().pool) consumers.push_back(&refills_.counter_for(image));
      const auto added = tree_.add(image, consumers);
      if (!options_.histograms) continue;
      StackMatcher matcher(added->ledger, options_.patterns);
      counter.add_to(histograms_, [&](StackIndex stack) { return options_.patterns.empty() || matcher.match(stack); });
    }
  }

  [[nodiscard]] uint64_t left_out(const std::vector<Site>& sites) const {
    uint64_t rest = ranking_.total();
    for (const Site& site : sites) rest -= site.value;
    return rest;
  }

  void write_rows(const std::vector<Site>& sites) {
    write_summary_row(sites);
    for (size_t i = 0; i < sites.size(); ++i) write_site_rows(sites[i], i + 1, 0);
    if (refills_of_pool_)
      Row(out_, "top_pool_refills").text("pool", refills_of_pool_->pool).number("value", refills_of_pool_->value);
    missing_flags_.write(out_, cost_.cost, total_);
    if (needs_scan(cost_.cost)) tree_.scans().write(out_);
    tree_.leaks().write(out_);
    histograms_.write(out_);
  }

  void write_summary_row(const std::vector<Site>& sites) {
    Row row(out_, "top");
    row.word("cost", cost_.name)
        .word("group", name_of(options_.grouping))
        .number("total", total_)
        .number("matched", ranking_.total())
        .number("sites", ranking_.size())
        .number("displayed_sites", sites.size())
        .number("left_out", left_out(sites))
        .number("cut_short", cut_short_)
        .number("unseen_bytes", unseen_ ? unseen_->bytes : 0)
        .number("processes", analysis_.images().size());
    if (const auto& pool = analysis_.window().pool) row.text("pool", *pool);
  }

  void write_site_rows(const Site& site, size_t rank, size_t depth) {
    {
      Row row(out_, depth == 0 ? "top_site" : "top_caller");
      row.number("rank", rank).number("depth", depth).number("value", site.value);
      if (site.blocks != 0) row.number("blocks", site.blocks);
      if (depth == 0 && options_.grouping == Grouping::thread)
        row.signed_number("pid", site.place.pid).number("thread", site.place.thread);
      if (const ThreadName& name = site.place.thread_name; site.place.of_threads)
        name ? row.text("thread_name", *name) : row.null("thread_name");
      add_place(row, site.place);
      if (!site.via.empty()) row.text("via", site.via);
    }
    for (const Site& caller : site.callers) write_site_rows(caller, rank, depth + 1);
  }

  [[nodiscard]] std::string amount(uint64_t value) const { return format_cost(cost_.cost, value); }

  void write_text(const std::vector<Site>& sites) {
    write_title();
    StyledTable table(">>><<<");
    for (const Site& site : sites) add_lines(table, site, 0);
    if (const size_t more = ranking_.size() - sites.size(); more != 0) {
      const uint64_t rest = left_out(sites);
      table.add({amount(rest), share_cell(rest, total_), "",
                 "in " + count_of(more, fmt::format("more {}", options_.grouping == Grouping::thread_name
                                                                   ? "name"
                                                                   : name_of(options_.grouping)))},
                Style::faint);
    }
    table.write(out_);
    tree_.leaks().write(out_);
    histograms_.write(out_);
    if (unseen_ && analysis_.can_replay_again() && options_.patterns.empty()) {
      if (!unseen_->is_ranked_by_resident(tree_)) return out_.print("Next: {}\n", options_.next.report("resident"));
      if (cost_.cost != Cost::resident) return out_.print("Next: {}\n", options_.next.top(Cost::resident));
    }
    if (!sites.empty()) write_advice(sites);
  }

  [[nodiscard]] std::string meaning() const {
    std::string text(cost_.meaning);
    if (!analysis_.window().pool) return text;
    for (size_t at = 0; (at = text.find("heap")) != std::string::npos;) text.replace(at, 4, "pool");
    return cost_.cost == Cost::leaked ? "pool bytes that were not given back when the image ended" : text;
  }

  void write_title() {
    out_.print("{} ({})\n", out_.styled(Style::heading, fmt::format("{}: {}", cost_.name, amount(total_))), meaning());
    const TreeFigures& figures = tree_.figures();
    if (needs_snapshot(cost_.cost)) {
      const std::vector<SnapshotInfo>& snapshots = figures.snapshots.at(cost_.cost);
      out_.print("Measured {}.\n", snapshots.size() == 1
                                       ? when_text(snapshots.front())
                                       : "at a snapshot of each of " + count_of(snapshots.size(), "image"));
    } else if (figures.images.size() > 1 && cost_.cost == Cost::peak) {
      out_.print("The highest sum of {} at one moment, {}; the largest alone had {}. --pid or --process picks some.\n",
                 count_of(figures.images.size(), "process image"), format_duration(figures.peak_time_ns),
                 format_bytes(figures.largest_peak));
    } else if (const size_t summed = needs_scan(cost_.cost) ? tree_.scans().scanned_images() : figures.images.size();
               summed > 1) {
      out_.print("Summed over {}; --pid or --process picks some.\n", count_of(summed, "process image"));
    }
    if (needs_scan(cost_.cost)) tree_.scans().write(out_);
    if (const Window& window = analysis_.window(); !window.whole()) {
      out_.print("Only what was allocated in the window: {}\n", window.describe());
    }
    if (!options_.patterns.empty()) out_.print("Of this, {} is in stacks that match.\n", amount(ranking_.total()));
    if (unseen_ && cost_.cost == Cost::resident && unseen_->is_ranked_by_resident(tree_)) {
      out_.line(Style::warning,
                "Most of this is in an allocator that was not seen. A site is the call that made it map the pages; "
                "others may have filled them.");
    } else if (unseen_) {
      out_.print("{}.\n", out_.styled(Style::warning, unseen_->notice()));
    }
    if (refills_of_pool_) {
      out_.line(Style::warning, "{} is memory that the pool \"{}\" took, so its sites are only whoever refilled it.",
                share_cell(refills_of_pool_->value, ranking_.total()), terminal_safe(refills_of_pool_->pool));
    }
    missing_flags_.write(out_, cost_.cost, total_);
    if (const auto notice = cut_short_notice(cost_.cost, cut_short_, total_)) {
      out_.print("{}:\n", out_.styled(Style::warning, *notice));
    }
  }

  void add_lines(StyledTable& table, const Site& site, size_t depth) const {
    constexpr size_t via_width = 40;
    constexpr size_t max_indent = 12;
    const bool is_caller = depth > (holds_sites(options_.grouping) ? 1 : 0);
    const std::string indent = std::string(std::min(depth, max_indent), ' ') + (is_caller    ? "<- "
                                                                                : depth == 0 ? ""
                                                                                             : " ");
    std::vector<std::string> cells{
        amount(site.value),
        share_cell(site.value, total_),
        depth == 0 && site.blocks != 0 ? count_of(site.blocks, "block") : "",
        indent + function_cell(site.place),
        location_text(site.place),
        site.via.empty() ? "" : "via " + clipped_name(terminal_safe(bare_name(site.via)), via_width)};
    table.add(std::move(cells), depth == 0 ? Style::plain : Style::faint);
    for (const Site& caller : site.callers) add_lines(table, caller, depth + 1);
  }

  void write_advice(const std::vector<Site>& sites) {
    if (refills_of_pool_ && analysis_.can_replay_again()) {
      const Cost cost = pool_cost_for(cost_.cost);
      return out_.print("Next: {}{}\n", options_.next.top_of_pool(cost, refills_of_pool_->pool),
                        cost == cost_.cost ? options_.at_argument : "");
    }
    const Place& first = sites.front().place;
    if (first.of_threads) return write_thread_advice(sites);
    if (first.function.empty()) return;
    if (!first.named && !first.module.empty() && !first.build_id.empty()) {
      out_.line(Style::faint, "{} has no name for this code; --debug-dir DIR adds names.", terminal_safe(first.module));
    }
    if (!options_.patterns.empty() || !analysis_.can_replay_again()) return;
    if (first.function == no_stack_name) return;
    if (unseen_ && !first.named) {
      out_.line(Style::faint,
                "With no names, the first sites are the allocator's own code. The program's lies beyond.");
      return out_.print("Next: {}{} --top 1 --callers 1 --depth 20\n", options_.next.top(cost_.cost),
                        options_.at_argument);
    }
    // The histograms are of heap blocks, of which a stack with one of the other costs may have none.
    const bool of_blocks = sites.front().blocks != 0 || cost_.cost == Cost::calls || cost_.cost == Cost::temporary;
    out_.print("Next: {}{} --match {} --depth 6{}\n", options_.next.top(cost_.cost), options_.at_argument,
               shell_quote(pattern_for(first)), of_blocks ? " --histogram" : "");
  }

  void write_thread_advice(const std::vector<Site>& sites) {
    const ThreadName& name = sites.front().place.thread_name;
    if (!has_thread_names_ || !analysis_.can_replay_again() || !analysis_.window().thread_patterns.empty()) return;
    if (!name) return out_.line(Style::faint, "A name is unknown where a seccomp filter forbids prctl(PR_GET_NAME).");
    out_.print("Next: {}{} --thread {}\n", options_.next.top(cost_.cost), options_.at_argument,
               shell_quote("^" + *name + "$"));
  }

  const TopOptions& options_;
  Output& out_;
  const CostInfo& cost_;
  TreeProfiler tree_;
  Analysis& analysis_;
  Ranking ranking_;
  Histograms histograms_;
  std::optional<UnseenHeap> unseen_;
  PoolRefills refills_;
  std::optional<PoolRefills::Share> refills_of_pool_;
  bool has_thread_names_ = false;
  MissingRuntimeFlags missing_flags_;
  uint64_t cut_short_ = 0;
  uint64_t total_ = 0;  // With the stacks that do not match.
};

}  // namespace

void write_top(const TopOptions& options, Output& out) { TopReport(options, out).write(); }

}  // namespace tinyprof::analyzer
