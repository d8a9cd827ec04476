// `top`: call sites ranked by one cost, with their callers.
#include <algorithm>
#include <array>

#include "analyzer/figures/image_summary.h"
#include "analyzer/figures/unknowns.h"
#include "analyzer/ranking/commands.h"
#include "analyzer/ranking/flags.h"
#include "analyzer/ranking/histograms.h"
#include "analyzer/ranking/stack_matcher.h"
#include "analyzer/ranking/table.h"
#include "analyzer/resident/explanation.h"
#include "shared/attribution/function_names.h"
#include "shared/support/text.h"
#include "shared/support/units.h"

namespace tinyprof::analyzer {
namespace {

// In the order of Grouping.
std::vector<std::string> grouping_names() { return {"line", "function", "module", "thread"}; }

Grouping parse_grouping(const std::string& name) {
  const std::vector<std::string> names = grouping_names();
  return static_cast<Grouping>(std::ranges::find(names, name) - names.begin());
}

class TopReport {
 public:
  explicit TopReport(const Invocation& invocation)
      : invocation_(invocation),
        out_(invocation.out()),
        chosen_(invocation, "--by", Cost::peak),
        cost_(info(chosen_.cost)),
        group_(invocation.value("--group")),
        max_sites_(limit_of(invocation, "--top")),
        max_callers_(invocation.number("--callers").value_or(0)),
        patterns_(invocation.values("--match")),
        wrappers_(invocation.values("--alloc-fn")),
        tree_(invocation,
              {.costs = {cost_.cost},
               .split = group_ == "thread" ? Profiler::Split::by_stack_and_thread : Profiler::Split::by_stack,
               .at = chosen_.at,
               .until = chosen_.until,
               .charger = [this](const ImageProfile& image, auto) { charge(image); }}),
        analysis_(tree_.analysis()),
        ranking_(parse_grouping(group_), depth()) {}

  int run() {
    if (invocation_.has("--histogram")) add_images_with_histograms();
    total_ = tree_.finish().totals[cost_.cost];
    analysis_.require_heap();
    unseen_ = UnseenHeap::of(analysis_, tree_.figures());
    analysis_.write_caveats(out_, invocation_.format());
    const std::vector<Site> sites = ranking_.top(max_sites_, max_callers_);
    if (invocation_.format() == Format::text) {
      write_text(sites);
    } else {
      write_rows(sites);
    }
    return 0;
  }

 private:
  [[nodiscard]] size_t depth() const {
    return max_callers_ == 0 ? 0 : std::min<uint64_t>(invocation_.number("--depth").value_or(0), ledger::max_frames);
  }

  void charge(const ImageProfile& image) {
    std::vector<Charge> costs = charges(image.profile, cost_.cost);
    cut_short_ += cut_short(image.ledger, costs);
    StackMatcher matcher(image.ledger, patterns_);
    std::erase_if(costs, [&](const Charge& charge) { return !patterns_.empty() && !matcher.match(charge.stack); });
    SiteFinder finder(image.ledger, image.profile, wrappers_);
    ranking_.add(image.ledger, finder, costs);
  }

  void add_images_with_histograms() {
    for (const Image& image : analysis_.images()) {
      HistogramCounter counter;
      const auto added = tree_.add(image, {&counter});
      StackMatcher matcher(added->ledger, patterns_);
      counter.add_to(histograms_, [&](StackIndex stack) { return patterns_.empty() || matcher.match(stack); });
    }
  }

  [[nodiscard]] uint64_t left_out(const std::vector<Site>& sites) const {
    uint64_t rest = ranking_.total();
    for (const Site& site : sites) rest -= site.value;
    return rest;
  }

  void write_rows(const std::vector<Site>& sites) {
    Row(out_, Format::jsonl, "top")
        .word("cost", cost_.name)
        .word("group", group_)
        .number("total", total_)
        .number("matched", ranking_.total())
        .number("sites", ranking_.size())
        .number("displayed_sites", sites.size())
        .number("left_out", left_out(sites))
        .number("cut_short", cut_short_)
        .number("unseen_bytes", unseen_ ? unseen_->bytes : 0)
        .number("processes", analysis_.images().size());
    for (size_t i = 0; i < sites.size(); ++i) write_site_rows(sites[i], i + 1, 0);
    tree_.leaks().write(out_, Format::jsonl);
    histograms_.write(out_, Format::jsonl);
  }

  void write_site_rows(const Site& site, size_t rank, size_t depth) {
    {
      Row row(out_, Format::jsonl, depth == 0 ? "top_site" : "top_caller");
      row.number("rank", rank).number("depth", depth).number("value", site.value);
      if (site.blocks != 0) row.number("blocks", site.blocks);
      if (depth == 0 && group_ == "thread")
        row.signed_number("pid", site.place.pid).number("thread", site.place.thread);
      add_place(row, site.place);
      if (!site.via.empty()) row.text("via", site.via);
    }
    for (const Site& caller : site.callers) write_site_rows(caller, rank, depth + 1);
  }

  [[nodiscard]] std::string amount(uint64_t value) const {
    return cost_.in_bytes ? format_bytes(value) : format_count(value);
  }

  void write_text(const std::vector<Site>& sites) {
    write_title();
    Table table(">>><<<");
    for (const Site& site : sites) add_lines(table, site, 0);
    if (const size_t more = ranking_.size() - sites.size(); more != 0) {
      const uint64_t rest = left_out(sites);
      table.add_faint({amount(rest), share_cell(rest, total_), "", "in " + count_of(more, "more " + group_)});
    }
    table.write(out_);
    tree_.leaks().write(out_, Format::text);
    histograms_.write(out_, Format::text);
    if (!sites.empty()) write_advice(sites);
  }

  void write_title() {
    out_.print("{} ({})\n", out_.styled(Style::heading, fmt::format("{}: {}", cost_.name, amount(total_))),
               cost_.meaning);
    const TreeFigures& figures = tree_.figures();
    if (needs_snapshot(cost_.cost)) {
      const std::vector<Occasion>& snapshots = figures.snapshots.at(cost_.cost);
      out_.print("Measured {}.\n", snapshots.size() == 1
                                       ? when_text(snapshots.front())
                                       : "at a snapshot of each of " + count_of(snapshots.size(), "image"));
    } else if (figures.images.size() > 1 && cost_.cost == Cost::peak) {
      out_.print("The highest sum of {} at one moment, {}; the largest alone had {}. --pid or --process picks some.\n",
                 count_of(figures.images.size(), "process image"), format_duration(figures.peak_time_ns),
                 format_bytes(figures.largest_peak));
    } else if (figures.images.size() > 1) {
      out_.print("Summed over {}; --pid or --process picks some.\n", count_of(figures.images.size(), "process image"));
    }
    if (const Window& window = analysis_.options().window; !window.whole()) {
      out_.print("Only what was allocated in the window: {}\n", window.describe());
    }
    if (!patterns_.empty()) out_.print("Of this, {} is in stacks that match.\n", amount(ranking_.total()));
    if (unseen_) out_.print("{}.\n", out_.styled(Style::warning, unseen_->notice()));
    if (const auto notice = cut_short_notice(cost_.cost, cut_short_, total_)) {
      out_.print("{}:\n", out_.styled(Style::warning, *notice));
    }
  }

  void add_lines(Table& table, const Site& site, size_t depth) const {
    constexpr size_t via_width = 40;
    constexpr size_t max_indent = 12;
    const bool is_caller = depth > (group_ == "module" || group_ == "thread" ? 1 : 0);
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
    if (depth == 0) {
      table.add(std::move(cells));
    } else {
      table.add_faint(std::move(cells));
    }
    for (const Site& caller : site.callers) add_lines(table, caller, depth + 1);
  }

  void write_advice(const std::vector<Site>& sites) {
    const Place& first = sites.front().place;
    if (first.function.empty()) return;
    if (!first.named && !first.module.empty() && !first.build_id.empty()) {
      out_.print("{}\n",
                 out_.styled(Style::faint, fmt::format("{} has no name for this code; --debug-dir DIR adds names.",
                                                       terminal_safe(first.module))));
    }
    if (!patterns_.empty() || !analysis_.can_replay_again()) return;
    if (unseen_) return out_.print("Next: {}\n", invocation_.next_command("resident"));
    if (first.function == no_stack_name) return;
    // The histograms are of heap blocks, of which a stack with one of the other costs may have none.
    const bool of_blocks = sites.front().blocks != 0 || cost_.cost == Cost::calls || cost_.cost == Cost::temporary;
    out_.print("Next: {}{} --match {} --depth 6{}\n", next_top_command(invocation_, cost_.cost),
               invocation_.repeat({"--at"}), shell_quote(pattern_for(first)), of_blocks ? " --histogram" : "");
  }

  const Invocation& invocation_;
  Output& out_;
  ChosenCost chosen_;
  CostInfo cost_;
  std::string group_;
  uint64_t max_sites_;
  uint64_t max_callers_;
  std::vector<std::string> patterns_;
  Wrappers wrappers_;
  TreeProfiler tree_;
  Analysis& analysis_;
  Ranking ranking_;
  Histograms histograms_;
  std::optional<UnseenHeap> unseen_;
  uint64_t cut_short_ = 0;
  uint64_t total_ = 0;  // With the stacks that do not match.
};

}  // namespace

Command top_command() {
  return {"top",
          "Call sites ranked by a cost, with their callers",
          with_site_flags({
              recording_argument(),
              {"--by", "COST", "What to rank by: peak by default, and held with --at", "", cost_names()},
              cost_moment_flag(),
              {"--group", "UNIT", "What to sum the cost by", "line", grouping_names()},
              {"--top", "N", "Show the first N", "10"},
              {"--callers", "N", "Show the N costliest callers of each", "2"},
              {"--depth", "N", "Follow callers for N levels", "1"},
              {.name = "--match",
               .value = "PATTERN",
               .help = "Only stacks with this in a function, file or module",
               .repeatable = true},
              {"--histogram", "", "Add histograms of the blocks' sizes and lifetimes"},
          }),
          {"tinyprof-analyze top RECORDING --by leaked --suppressions lsan.supp",
           "tinyprof-analyze top RECORDING --by calls --group function --alloc-fn pool_get",
           "tinyprof-analyze top RECORDING --by bytes --match parse_row --depth 6 --histogram"},
          [](const Invocation& invocation) { return TopReport(invocation).run(); }};
}

}  // namespace tinyprof::analyzer
