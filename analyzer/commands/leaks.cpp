// `leaks`: what was lost, grouped under the blocks that head the lost structures.
#include <algorithm>

#include "analyzer/attribution/leak_sites.h"
#include "analyzer/commands/commands.h"
#include "analyzer/figures/tree_profiler.h"
#include "analyzer/figures/unknowns.h"
#include "shared/base/text.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

class LeaksReport {
 public:
  LeaksReport(const LeaksOptions& options, Output& out)
      : options_(options),
        out_(out),
        leaks_(options.max_callers),
        tree_(options, {.costs = {Cost::lost, Cost::reachable},
                        .at = options.at,
                        .charger =
                            [this](const ImageProfile& image, auto) {
                              SiteFinder finder(image.ledger, image.profile, options_.wrappers);
                              leaks_.add(image.ledger, image.profile, finder);
                            }}),
        totals_(tree_.figures().totals) {}

  void write() {
    tree_.finish();
    tree_.analysis().require_heap();
    tree_.scans().require("what is lost");
    sites_ = leaks_.sites();
    displayed_ = std::span(sites_).first(std::min<uint64_t>(options_.max_sites, sites_.size()));
    out_.is_text() ? write_text() : write_rows();
  }

 private:
  [[nodiscard]] uint64_t left_out() const {
    uint64_t rest = 0;
    for (const LeakSite& site : std::span(sites_).subspan(displayed_.size())) rest += site.bytes();
    return rest;
  }

  void write_rows() {
    const Analysis& analysis = tree_.analysis();
    Row(out_, "leaks")
        .number("lost_bytes", totals_[Cost::lost])
        .number("lost_blocks", totals_.blocks(Cost::lost))
        .number("indirect_bytes", leaks_.indirect().bytes)
        .number("indirect_blocks", leaks_.indirect().blocks)
        .number("reachable_bytes", totals_[Cost::reachable])
        .number("reachable_blocks", totals_.blocks(Cost::reachable))
        .number("suppressed_bytes", tree_.leaks().suppressed().bytes)
        .number("unjoined_threads", leaks_.unjoined_threads())
        .number("sites", sites_.size())
        .number("displayed_sites", displayed_.size())
        .number("left_out", left_out())
        .number("processes", analysis.images().size())
        .number("scanned_processes", tree_.scans().scanned_images())
        .word("integrity", analysis.complete() ? "complete" : "incomplete");
    for (size_t rank = 1; const LeakSite& site : displayed_) write_site_rows(site, rank++);
    for (const Site& site : leaks_.unjoined().top(SIZE_MAX)) {
      add_place(Row(out_, "unjoined_threads").number("threads", site.blocks).number("stack_bytes", site.value),
                site.place);
    }
    tree_.leaks().write(out_);
    tree_.scans().write(out_);
    analysis.write_caveats(out_);
  }

  void write_site_rows(const LeakSite& site, size_t rank) {
    add_place(Row(out_, "leak_site")
                  .number("rank", rank)
                  .number("direct_bytes", site.direct.bytes())
                  .number("direct_blocks", site.direct.blocks())
                  .number("indirect_bytes", site.indirect.bytes)
                  .number("indirect_blocks", site.indirect.blocks)
                  .texts("classes", site.direct.classes()),
              site.place);
    for (size_t depth = 1; const Place& caller : site.callers) {
      add_place(Row(out_, "leak_caller").number("rank", rank).number("depth", depth++), caller);
    }
    for (const auto& [place, blocks] : site.through) {
      add_place(Row(out_, "leak_indirect")
                    .number("rank", rank)
                    .number("bytes", blocks.bytes())
                    .number("blocks", blocks.blocks())
                    .texts("classes", blocks.classes()),
                place);
    }
  }

  [[nodiscard]] std::string total(Cost cost) const {
    return fmt::format("{} in {}", format_bytes(totals_[cost]), count_of(totals_.blocks(cost), "block"));
  }

  void write_text() {
    const Analysis& analysis = tree_.analysis();
    analysis.write_caveats(out_);
    out_.print("{}; still reachable: {}\n", out_.styled(Style::heading, "lost: " + total(Cost::lost)),
               total(Cost::reachable));
    tree_.scans().write(out_);
    if (!analysis.window().whole())
      out_.print("Only what was allocated in the window: {}\n", analysis.window().describe());
    if (const auto unseen = UnseenHeap::of(analysis, tree_.figures()))
      out_.print("{}.\n", out_.styled(Style::warning, unseen->notice()));
    for (const LeakSite& site : displayed_) write_site(site);
    if (const size_t more = sites_.size() - displayed_.size(); more != 0) {
      out_.line(Style::faint, "{} lost in or through {}; --top N shows them", format_bytes(left_out()),
                count_of(more, "more site"));
    }
    if (leaks_.unjoined_threads() != 0) out_.print("{}\n", leaks_.unjoined_text());
    tree_.leaks().write(out_);
    write_advice();
  }

  void write_site(const LeakSite& site) {
    constexpr size_t max_through = 2;
    const std::string indirect =
        site.indirect.blocks == 0 ? "" : fmt::format(", and {} through it", format_bytes(site.indirect.bytes));
    out_.print("{} lost in {}{}\n", format_bytes(site.direct.bytes()), site_text(site.place), indirect);
    std::string callers;
    for (const Place& caller : site.callers) callers += (callers.empty() ? ", under " : " <- ") + site_text(caller);
    out_.line(Style::faint, "    {}{}", site.direct.blocks_text(), callers);

    const size_t listed = site.through.size() <= max_through + 1 ? site.through.size() : max_through;
    uint64_t rest = site.indirect.bytes;
    for (const auto& [place, blocks] : std::span(site.through).first(listed)) {
      out_.line(Style::faint, "    through it: {} in {} from {}", format_bytes(blocks.bytes()), blocks.blocks_text(),
                site_text(place));
      rest -= blocks.bytes();
    }
    if (listed == site.through.size()) return;
    out_.line(Style::faint, "    through it: {} from {}", format_bytes(rest),
              count_of(site.through.size() - listed, "more site"));
  }

  void write_advice() {
    if (!tree_.analysis().can_replay_again()) return;
    const NextCommand& next = options_.next;
    if (!sites_.empty()) {
      const Place& first = sites_.front().place;
      if (first.function == no_stack_name) return;
      return out_.print("Next: {}{} --match {} --depth 6\n", next.top(Cost::lost), options_.at_argument,
                        shell_quote(pattern_for(first)));
    }
    if (totals_[Cost::reachable] == 0) return;
    const bool by_retainers = tree_.scans().has_retainers() && tree_.analysis().window().whole();
    out_.print("Next: {}{}\n", by_retainers ? next.report("retainers") + next.wrappers : next.top(Cost::reachable),
               options_.at_argument);
  }

  const LeaksOptions& options_;
  Output& out_;
  LeakSites leaks_;
  TreeProfiler tree_;
  const Costs& totals_;
  std::vector<LeakSite> sites_;
  std::span<const LeakSite> displayed_;
};

}  // namespace

void write_leaks(const LeaksOptions& options, Output& out) { LeaksReport(options, out).write(); }

}  // namespace tinyprof::analyzer
