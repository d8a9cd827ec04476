// `top`: call sites ranked by one cost, with their callers.
#include <algorithm>

#include "analyzer/attribution/stack_matcher.h"
#include "analyzer/commands/commands.h"
#include "analyzer/commands/top_net.h"
#include "analyzer/costs/histograms.h"
#include "analyzer/figures/pools.h"
#include "analyzer/figures/recording_sum.h"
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

std::vector<Cost> costs_for(const TopOptions& options) {
  // Alone, net would skip the window's events, which the histograms count.
  if (options.cost == Cost::net && options.histograms) return {Cost::net, Cost::calls};
  return {options.cost};
}

class TopReport {
 public:
  TopReport(const TopOptions& options, Output& out)
      : options_(options),
        out_(out),
        cost_(info(options.cost)),
        sum_(options, {.costs = costs_for(options),
                       .split = split_for(options.grouping),
                       .at = options.at,
                       .charger =
                           [this](const ImageProfile& image, auto costs) {
                             if (costs.front() == cost_.cost) charge(image);
                           }}),
        ranking_(options.cost, options.grouping,
                 options.max_callers == 0 ? 0 : std::min<uint64_t>(options.depth, ledger::max_frames)) {}

  void write() {
    for (TreeProfiler& tree : sum_.trees()) add_recording(tree);
    total_ = sum_.totals()[cost_.cost];
    sum_.require_scans(cost_.cost);
    refills_of_pool_ = refills_.most_of(cost_.cost);
    sum_.write_caveats(out_);
    const std::vector<Site> sites = choose_sites();
    out_.is_text() ? write_text(sites) : write_rows(sites);
  }

 private:
  [[nodiscard]] const Window& window() const { return sum_.trees().front().analysis().window(); }
  [[nodiscard]] __int128 number(uint64_t value) const { return number_of(cost_.cost, value); }

  // Of a signed cost, those that grew and then those that shrank, of which a few are shown however many grew.
  std::vector<Site> choose_sites() {
    constexpr uint64_t least_shrunk = 3;
    const uint64_t limit = options_.max_sites;
    grown_ = ranking_.part(is_signed(cost_.cost) ? Ranking::Side::positive : Ranking::Side::any, limit,
                           options_.max_callers);
    shrunk_ = ranking_.part(Ranking::Side::negative, std::max(std::min(limit, least_shrunk), limit - grown_.top.size()),
                            options_.max_callers);
    std::vector<Site> sites = grown_.top;
    sites.insert(sites.end(), shrunk_.top.begin(), shrunk_.top.end());
    return sites;
  }

  void charge(const ImageProfile& image) {
    has_thread_names_ |= image.ledger.threads.has_names();
    std::vector<Charge> costs = charges(image.profile, cost_.cost);
    // The notices give shares, which negative values would distort.
    std::vector<Charge> positive = costs;
    std::erase_if(positive, [&](const Charge& charge) { return number(charge.value) < 0; });
    for (const Charge& charge : positive) positive_total_ += charge.value;
    cut_short_ += cut_short(image.ledger, positive);
    missing_flags_.add(image.ledger, positive);
    StackMatcher matcher(image.ledger, options_.patterns);
    const auto is_unmatched = [&](const Charge& charge) {
      return !options_.patterns.empty() && !matcher.match(charge.stack);
    };
    std::erase_if(costs, is_unmatched);
    std::erase_if(positive, is_unmatched);
    for (const Charge& charge : positive) positive_matched_ += charge.value;
    refills_.add(image.image, cost_.cost, positive);
    SiteFinder finder(image.ledger, image.profile, options_.wrappers);
    ranking_.add(image.ledger, finder, costs);
  }

  void add_recording(TreeProfiler& tree) {
    const Analysis& analysis = tree.analysis();
    ranking_.begin_recording(sum_.name_of(tree));
    has_thread_names_ = false;
    add_images(tree);
    tree.finish();
    analysis.require_heap();
    if (options_.grouping == Grouping::thread_name && !has_thread_names_)
      throw missing_thread_names(analysis.recording().path);
    if (const auto unseen = UnseenHeap::of(analysis, tree.figures())) {
      unseen_bytes_ += unseen->bytes;
      if (!sum_.is_several()) unseen_ = unseen;
    }
  }

  void add_images(TreeProfiler& tree) {
    for (const RecordedImage& image : tree.analysis().images()) {
      HistogramCounter counter;
      std::vector<Consumer*> consumers;
      if (options_.histograms) consumers.push_back(&counter);
      if (!window().pool) consumers.push_back(&refills_.counter_for(image));
      const auto added = tree.add(image, consumers);
      if (!options_.histograms) continue;
      StackMatcher matcher(added->ledger, options_.patterns);
      counter.add_to(histograms_, [&](StackIndex stack) { return options_.patterns.empty() || matcher.match(stack); });
    }
  }

  static uint64_t left_out(const Ranking::Part& part) {
    uint64_t rest = part.total;
    for (const Site& site : part.top) rest -= site.value;
    return rest;
  }

  void write_rows(const std::vector<Site>& sites) {
    write_summary_row(sites);
    for (size_t i = 0; i < sites.size(); ++i) write_site_rows(sites[i], i + 1, 0);
    if (refills_of_pool_)
      Row(out_, "top_pool_refills").text("pool", refills_of_pool_->pool).number("value", refills_of_pool_->value);
    for (const TreeProfiler& tree : sum_.trees()) {
      if (sum_.is_several())
        Row(out_, "top_recording")
            .text("recording", sum_.name_of(tree))
            .integer("total", number(tree.figures().totals[cost_.cost]));
    }
    missing_flags_.write(out_, cost_.cost, positive_total_);
    if (needs_scan(cost_.cost)) sum_.write_scans(out_);
    sum_.leaks().write(out_);
    histograms_.write(out_);
  }

  void write_summary_row(const std::vector<Site>& sites) {
    Row row(out_, "top");
    row.word("cost", cost_.name)
        .word("group", name_of(options_.grouping))
        .integer("total", number(total_))
        .integer("matched", number(ranking_.total()))
        .number("sites", grown_.size + shrunk_.size)
        .number("displayed_sites", sites.size())
        .integer("left_out", number(left_out(grown_) + left_out(shrunk_)))
        .number("cut_short", cut_short_)
        .number("unseen_bytes", unseen_bytes_)
        .number("processes", sum_.images())
        .number("recordings", sum_.trees().size());
    if (const auto& pool = window().pool) row.text("pool", *pool);
    if (cost_.cost != Cost::net) return;
    row.number("held_before", sum_.net().held_before)
        .number("held_after", sum_.net().held_after)
        .integer("grown", number(grown_.total))
        .integer("shrunk", number(shrunk_.total));
  }

  void write_site_rows(const Site& site, size_t rank, size_t depth) {
    {
      Row row(out_, depth == 0 ? "top_site" : "top_caller");
      row.number("rank", rank).number("depth", depth).integer("value", number(site.value));
      if (site.blocks != 0) row.integer("blocks", number(site.blocks));
      if (depth == 0 && options_.grouping == Grouping::thread)
        row.signed_number("pid", site.place.pid).number("thread", site.place.thread);
      if (!site.place.recording.empty()) row.text("recording", site.place.recording);
      if (const ThreadName& name = site.place.thread_name; site.place.of_threads)
        name ? row.text("thread_name", *name) : row.null("thread_name");
      add_place(row, site.place);
      if (!site.via.empty()) row.text("via", site.via);
    }
    for (const Site& caller : site.callers) write_site_rows(caller, rank, depth + 1);
  }

  [[nodiscard]] std::string amount(uint64_t value) const { return format_cost(cost_.cost, value); }

  // A signed value is a share of all that changed in the same direction.
  [[nodiscard]] std::string share(uint64_t value, const Ranking::Part& part) const {
    if (!is_signed(cost_.cost)) return share_cell(value, total_);
    if ((number(value) < 0) != (number(part.total) < 0)) return "";
    return share_cell(magnitude(number(value)), magnitude(number(part.total)));
  }

  [[nodiscard]] std::string blocks_text(uint64_t blocks) const {
    const char* sign = number(blocks) < 0 ? "-" : is_signed(cost_.cost) ? "+" : "";
    return sign + count_of(magnitude(number(blocks)), "block");
  }

  void write_text(const std::vector<Site>& sites) {
    write_title();
    StyledTable table(">>><<<");
    for (const Ranking::Part* part : {&grown_, &shrunk_}) {
      for (const Site& site : part->top) add_lines(table, site, 0, *part);
      if (part->size == part->top.size()) continue;
      const uint64_t rest = left_out(*part);
      const std::string_view unit = options_.grouping == Grouping::thread_name ? "name" : name_of(options_.grouping);
      table.add({amount(rest), share(rest, *part), "",
                 "in " + count_of(part->size - part->top.size(), fmt::format("more {}", unit))},
                Style::faint);
    }
    table.write(out_);
    sum_.leaks().write(out_);
    histograms_.write(out_);
    if (cost_.cost == Cost::net && write_shutdown_advice(options_, sum_, out_)) return;
    if (unseen_ && sum_.can_replay_again() && options_.patterns.empty()) {
      if (!unseen_->is_ranked_by_resident(sum_.trees().front()))
        return out_.print("Next: {}\n", options_.next.report("resident"));
      if (cost_.cost != Cost::resident) return out_.print("Next: {}\n", options_.next.top(Cost::resident));
    }
    if (!sites.empty()) return write_advice(sites);
    if (cost_.cost == Cost::leaked && window().since && !window().first_seq && sum_.can_replay_again()) {
      out_.line(Style::faint, "What grew in the window may have been resized or freed after it.");
      out_.print("Next: {}\n", options_.next.top(Cost::net));
    }
  }

  [[nodiscard]] std::string meaning() const {
    std::string text(cost_.meaning);
    if (!window().pool) return text;
    for (size_t at = 0; (at = text.find("heap")) != std::string::npos;) text.replace(at, 4, "pool");
    return cost_.cost == Cost::leaked ? "pool bytes that were not given back when the image ended" : text;
  }

  void write_sum_of_recordings() {
    const auto total_of = [&](const TreeProfiler& tree) { return number(tree.figures().totals[cost_.cost]); };
    const TreeProfiler& largest = *std::ranges::max_element(sum_.trees(), {}, total_of);
    out_.print("The sum of {}{}; the largest, {}, has {}.\n", count_of(sum_.trees().size(), "recording"),
               cost_.cost == Cost::peak     ? ", each at its own peak"
               : needs_snapshot(cost_.cost) ? ", each at a snapshot of its own"
                                            : "",
               terminal_safe(sum_.name_of(largest)), amount(largest.figures().totals[cost_.cost]));
  }

  void write_sum_of_images(const TreeProfiler& tree) {
    const TreeFigures& figures = tree.figures();
    if (needs_snapshot(cost_.cost)) {
      const std::vector<SnapshotInfo>& snapshots = figures.snapshots.at(cost_.cost);
      out_.print("Measured {}.\n", snapshots.size() == 1
                                       ? when_text(snapshots.front())
                                       : "at a snapshot of each of " + count_of(snapshots.size(), "image"));
    } else if (figures.images.size() > 1 && cost_.cost == Cost::peak) {
      out_.print("The highest sum of {} at one moment, {}; the largest alone had {}. --pid or --process picks some.\n",
                 count_of(figures.images.size(), "process image"), format_duration(figures.peak_time_ns),
                 format_bytes(figures.largest_peak));
    } else if (const size_t summed = needs_scan(cost_.cost) ? tree.scans().scanned_images() : figures.images.size();
               summed > 1) {
      out_.print("Summed over {}; --pid or --process picks some.\n", count_of(summed, "process image"));
    }
  }

  void write_title() {
    out_.print("{} ({})\n", out_.styled(Style::heading, fmt::format("{}: {}", cost_.name, amount(total_))), meaning());
    sum_.is_several() ? write_sum_of_recordings() : write_sum_of_images(sum_.trees().front());
    if (needs_scan(cost_.cost)) sum_.write_scans(out_);
    const auto window_lines = [&](const TreeProfiler& tree) -> std::vector<std::string> {
      const Window& own = tree.analysis().window();
      if (own.whole()) return {};
      return {(cost_.cost == Cost::net ? "Window: " : "Only what was allocated in the window: ") + own.describe()};
    };
    for (const std::string& line : sum_.merged_lines(window_lines)) out_.print("{}\n", line);
    if (cost_.cost == Cost::net) write_net_notes(sum_, out_);
    if (!options_.patterns.empty()) out_.print("Of this, {} is in stacks that match.\n", amount(ranking_.total()));
    if (unseen_ && cost_.cost == Cost::resident && unseen_->is_ranked_by_resident(sum_.trees().front())) {
      out_.line(Style::warning,
                "Most of this is in an allocator that was not seen. A site is the call that made it map the pages; "
                "others may have filled them.");
    } else {
      for (const std::string& line : sum_.merged_lines(UnseenHeap::notices))
        out_.print("{}.\n", out_.styled(Style::warning, line));
    }
    if (refills_of_pool_) {
      out_.line(Style::warning, "{} is memory that the pool \"{}\" took, so its sites are only whoever refilled it.",
                share_cell(refills_of_pool_->value, positive_matched_), terminal_safe(refills_of_pool_->pool));
    }
    missing_flags_.write(out_, cost_.cost, positive_total_);
    if (const auto notice = cut_short_notice(cost_.cost, cut_short_, positive_total_)) {
      out_.print("{}:\n", out_.styled(Style::warning, *notice));
    }
  }

  void add_lines(StyledTable& table, const Site& site, size_t depth, const Ranking::Part& part) const {
    constexpr size_t via_width = 40;
    constexpr size_t max_indent = 12;
    const bool is_caller = depth > (holds_sites(options_.grouping) ? 1 : 0);
    const std::string indent = std::string(std::min(depth, max_indent), ' ') + (is_caller    ? "<- "
                                                                                : depth == 0 ? ""
                                                                                             : " ");
    std::vector<std::string> cells{
        amount(site.value),
        share(site.value, part),
        depth == 0 && site.blocks != 0 ? blocks_text(site.blocks) : "",
        indent + function_cell(site.place),
        location_text(site.place),
        site.via.empty() ? "" : "via " + clipped_name(terminal_safe(bare_name(site.via)), via_width)};
    table.add(std::move(cells), depth == 0 ? Style::plain : Style::faint);
    for (const Site& caller : site.callers) add_lines(table, caller, depth + 1, part);
  }

  void write_advice(const std::vector<Site>& sites) {
    if (refills_of_pool_ && sum_.can_replay_again()) {
      const Cost cost = pool_cost_for(cost_.cost);
      return out_.print("Next: {}{}\n", options_.next.top_of_pool(cost, refills_of_pool_->pool),
                        cost == cost_.cost ? options_.at_argument : "");
    }
    const Place& first = sites.front().place;
    if (first.of_threads) return write_thread_advice(sites);
    if (first.function.empty()) return;
    if (!first.named && !first.module.empty() && !first.build_id.empty()) {
      out_.line(Style::faint, "{} has no name for this code; --debug-dir DIR or --debuginfod adds names.",
                terminal_safe(first.module));
    }
    if (!options_.patterns.empty() || !sum_.can_replay_again()) return;
    if (first.function == no_stack_name) return;
    if (unseen_ && !first.named) {
      out_.line(Style::faint,
                "With no names, the first sites are the allocator's own code. The program's lies beyond.");
      return out_.print("Next: {}{} --top 1 --callers 1 --depth 20\n", options_.next.top(cost_.cost),
                        options_.at_argument);
    }
    // The histograms are of heap blocks, of which a stack with one of the other costs may have none.
    const bool of_blocks = sites.front().blocks != 0 || cost_.cost == Cost::calls || cost_.cost == Cost::temporary;
    const auto is_whole = [](const TreeProfiler& tree) { return tree.analysis().events_read().from_ns() == 0; };
    const bool has_events = window().has_start() || std::ranges::all_of(sum_.trees(), is_whole);
    out_.print("Next: {}{} --match {} --depth 6{}\n", options_.next.top(cost_.cost), options_.at_argument,
               shell_quote(pattern_for(first)), of_blocks && has_events ? " --histogram" : "");
  }

  void write_thread_advice(const std::vector<Site>& sites) {
    const ThreadName& name = sites.front().place.thread_name;
    if (sum_.is_several()) return;  // Another recording may lack the name.
    if (!has_thread_names_ || !sum_.can_replay_again() || !window().thread_patterns.empty()) return;
    if (!name) return out_.line(Style::faint, "A name is unknown where a seccomp filter forbids prctl(PR_GET_NAME).");
    out_.print("Next: {}{} --thread {}\n", options_.next.top(cost_.cost), options_.at_argument,
               shell_quote("^" + *name + "$"));
  }

  const TopOptions& options_;
  Output& out_;
  const CostInfo& cost_;
  RecordingSum sum_;
  Ranking ranking_;
  Ranking::Part grown_;  // All sites, unless the cost is signed.
  Ranking::Part shrunk_;
  Histograms histograms_;
  std::optional<UnseenHeap> unseen_;  // Only of a single recording.
  uint64_t unseen_bytes_ = 0;
  PoolRefills refills_;
  std::optional<PoolRefills::Share> refills_of_pool_;
  bool has_thread_names_ = false;
  MissingRuntimeFlags missing_flags_;
  uint64_t cut_short_ = 0;
  uint64_t total_ = 0;           // With the stacks that do not match.
  uint64_t positive_total_ = 0;  // These two leave out the stacks whose cost is negative.
  uint64_t positive_matched_ = 0;
};

}  // namespace

void write_top(const TopOptions& options, Output& out) { TopReport(options, out).write(); }

}  // namespace tinyprof::analyzer
