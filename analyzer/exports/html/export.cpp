// The page of a recording: a view of all its images together, and one for each of the largest.
#include "analyzer/exports/html/export.h"

#include <algorithm>

#include "analyzer/exports/html/chart.h"
#include "analyzer/exports/html/document.h"
#include "analyzer/exports/html/limits.h"
#include "analyzer/exports/html/pages.h"
#include "analyzer/exports/html/processes.h"
#include "analyzer/exports/html/sources.h"
#include "analyzer/exports/html/verdict.h"
#include "analyzer/exports/html/view_maker.h"
#include "analyzer/figures/snapshot_costs.h"
#include "analyzer/figures/unknowns.h"
#include "analyzer/resident/explanation.h"

namespace tinyprof::analyzer {
namespace html {
namespace {

constexpr std::array snapshot_costs{Cost::resident, Cost::pinned};

// Those of the snapshots are added where there are any. `temporary` comes with `calls`: to ask for it would be an error
// in a sampled run.
std::vector<Cost> requested_costs() {
  std::vector<Cost> costs;
  for (const CostInfo& each : all_costs) {
    if (!needs_snapshot(each.cost) && each.cost != Cost::temporary) costs.push_back(each.cost);
  }
  return costs;
}

std::vector<Cost> with_temporary(std::span<const Cost> costs) {
  std::vector<Cost> all(costs.begin(), costs.end());
  if (std::ranges::count(all, Cost::calls) != 0) all.push_back(Cost::temporary);
  return all;
}

// Which costs a view has.
struct Known {
  uint64_t sample_bytes = 0;
  bool has_scan = false;
  bool has_net = false;
  bool has_heap = false;
  std::map<Cost, std::vector<SnapshotInfo>> snapshots = {};
};

// `next` is null if no command gives the view's figures.
std::vector<CostColumn> columns_of(const Known& known, const Costs& totals, const NextCommand* next) {
  std::vector<CostColumn> columns;
  for (const CostInfo& each : all_costs) {
    const Cost cost = each.cost;
    // Of a program whose heap was not seen, only the mappings may have been.
    if ((!known.has_heap && totals[cost] == 0) ||
        (known.sample_bytes > 0 && each.if_sampled == CostInfo::IfSampled::unavailable) ||
        (needs_scan(cost) && !known.has_scan) || (cost == Cost::net && !known.has_net) ||
        (needs_snapshot(cost) && !known.snapshots.contains(cost))) {
      continue;
    }
    CostColumn& column = columns.emplace_back(column_for(cost, known.sample_bytes));
    if (next != nullptr) column.command = next->top(cost);
    if (needs_snapshot(cost) && known.snapshots.at(cost).size() == 1)
      column.meaning += ", " + shown(when_text(known.snapshots.at(cost).front()));
  }
  return columns;
}

// With an unseen allocator, the heap's sites are not the answer.
std::string first_cost(const Costs& totals, bool has_unseen_heap) {
  return has_unseen_heap && totals[Cost::resident] > 2 * totals[Cost::peak] ? "resident" : "";
}

bool has_bounds(const Window& window) { return window.has_start() || window.until || window.last_seq || window.scope; }

// The start of the commands for a moment or a range.
std::string time_command(const NextCommand& next, const Window& window) {
  return has_bounds(window) ? "" : next.report("top") + next.filters + next.wrappers;
}

class PageMaker {
 public:
  explicit PageMaker(const Query& query)
      : query_(query),
        sum_(query, {.costs = requested_costs(),
                     .split = Split::by_stack_and_thread_name,
                     .charger = std::bind_front(&PageMaker::charge, this),
                     .split_is_optional = true,
                     .net_is_optional = true}),
        weights_(images_with_views(sum_)) {
    for (const auto& [image, weight] : weights_) weight_left_ += weight;
    const Analysis& analysis = first().analysis();
    if (sum_.is_several() || analysis.images().size() > 1 || analysis.events_read().forgotten() != nullptr) {
      whole_.emplace(sum_.is_several() ? ViewMaker::Of::recordings : ViewMaker::Of::tree, frames_);
      bytes_left_ -= whole_view_bytes;
    }
  }

  PageData make(const SourceFolders& sources) {
    for (TreeProfiler& tree : sum_.trees()) {
      for (const RecordedImage& image : tree.analysis().images()) add_image(tree, image);
      tree.finish();
    }
    if (whole_) add_whole(*whole_);
    const std::optional<Receipt>& receipt = first().analysis().recording().receipt;
    if (receipt) page_.command = shown(receipt->command);
    page_.recordings = sum_.trees().size();
    add_verdict(sum_, "", page_);
    processes_.pack(sum_, page_);
    sources.add_excerpts(frames_, frames_.sites(), page_);
    page_.packed_symbols = frames_.pack();
    return std::move(page_);
  }

  [[nodiscard]] const RecordingSum& sum() const { return sum_; }

 private:
  // What takes part in the replay of an image that has a view of its own.
  struct OwnView {
    OwnView(FrameList& frames, std::span<const Mark> marks, Split split)
        : maker(ViewMaker::Of::image, frames), pages(marks), snapshots(std::nullopt, snapshot_costs, split) {}

    ViewMaker maker;
    PagesMaker pages;
    SnapshotCosts snapshots;
    HeapRounds rounds{max_marks};
    RssSamples rss;
  };

  [[nodiscard]] TreeProfiler& first() { return sum_.trees().front(); }

  // An image's first costs wait for add_image. Those of a tree's peak and snapshots come later.
  void charge(const ImageProfile& image, std::span<const Cost> costs) {
    if (is_adding_) {
      first_costs_ = with_temporary(costs);
    } else if (whole_) {
      SiteFinder finder(image.ledger, image.profile, query_.wrappers);
      whole_->add_costs(image, finder, with_temporary(costs));
    }
  }

  void add_image(TreeProfiler& tree, const RecordedImage& image) {
    Analysis& analysis = tree.analysis();
    HistoryCounter counter(analysis.window());
    HeapRounds rounds;
    std::vector<Consumer*> consumers{&counter};
    if (whole_) consumers.push_back(&rounds);
    std::optional<OwnView> own;
    if (weights_.contains(&image)) {
      std::span<const Mark> marks;
      if (analysis.can_replay_again()) marks = analysis.moments().marks_of(image);
      own.emplace(frames_, marks, tree.split_for(image));
      own->pages.add_consumers(consumers);
      consumers.insert(consumers.end(), {&own->snapshots.consumer(), &own->rounds, &own->rss});
    }
    is_adding_ = true;
    const auto added = tree.add(image, consumers);
    is_adding_ = false;

    const ReplayResult& ledger = added->ledger;
    Known known{ledger.sample_bytes(), added->profile.scan.has_value(), !NetMeter::obstacle(analysis)};
    for (const Cost cost : snapshot_costs) {
      if (const auto used = own ? own->snapshots.charge(cost, added->profile) : std::nullopt)
        known.snapshots[cost] = {*used};
    }
    SiteFinder finder(ledger, added->profile, query_.wrappers);
    const std::optional<HistoryCounter::Result> history = counter.take();
    const std::optional<ScanFindings> scan = scan_with_retainers(analysis, *added);
    if (whole_) {
      whole_->add(*added, finder, first_costs_, rounds);
      // A step of time is not the same in each of several recordings.
      whole_->answers.add(*added, finder, sum_.is_several() ? std::nullopt : history, scan);
    }
    const ProcessRow& row =
        processes_.add(sum_, tree, *added, own ? std::optional(page_.packed_views.size()) : std::nullopt);
    if (&tree == &first() && &image == &analysis.images()[analysis.recording().main]) {
      page_.command = row.command;
      page_.totals = row.totals;
    }
    if (!own) return;
    known.has_heap = row.totals.heap.has_value();
    own->maker.answers.add(*added, finder, history, scan);
    add_own_view(tree, *added, finder, known, *own);
  }

  void add_own_view(TreeProfiler& tree, const ImageProfile& image, SiteFinder& finder, const Known& known,
                    OwnView& own) {
    Analysis& analysis = tree.analysis();
    const size_t weight = weights_.at(&image.image);
    const size_t max_bytes = bytes_left_ / std::exchange(weight_left_, weight_left_ - weight) * weight;
    NextCommand next = query_.next;
    if (whole_) next.recording = " " + shell_quote(image.image.ledger.string());
    const bool has_command = analysis.can_replay_again() && (!whole_ || !has_bounds(analysis.window()));

    View& view = own.maker.view;
    view.costs = columns_of(known, image.profile.totals, has_command ? &next : nullptr);
    view.first_cost = first_cost(image.profile.totals, tree.figures().images.back().has_unseen_heap);
    view.chart.command = time_command(next, analysis.window());
    if (!analysis.window().excludes_rss()) view.chart.rss = thinned(own.rss.points, ViewMaker::steps_for(max_bytes));
    own.pages.fill(view, image.ledger, finder, frames_);
    if (whole_ && &tree == &first() && tree.is_primary(image.image)) whole_->view.pages = view.pages;
    std::vector<Cost> costs = with_temporary(requested_costs());
    costs.insert(costs.end(), snapshot_costs.begin(), snapshot_costs.end());
    own.maker.add(image, finder, costs, own.rounds);
    bytes_left_ -= std::min(bytes_left_, page_.packed_views.emplace_back(own.maker.pack(analysis, max_bytes)).size());
  }

  void add_whole(ViewMaker& whole) {
    TreeProfiler& tree = first();
    Analysis& analysis = tree.analysis();
    Known known{sum_.sample_bytes(), sum_.all_have_scans(), !NetMeter::obstacle(analysis)};
    for (const Cost cost : snapshot_costs) {
      if (!sum_.add_cost(cost)) continue;
      known.snapshots[cost] = sum_.is_several() ? std::vector<SnapshotInfo>() : tree.figures().snapshots.at(cost);
    }
    const Costs totals = sum_.totals();
    bool is_partial = false;
    for (const TreeProfiler& each : sum_.trees()) {
      is_partial |= !each.analysis().heap_recorded();
      for (const ImageSummary& image : each.figures().images) {
        is_partial |= image.has_unseen_heap;
        page_.totals.start_ns = std::min(page_.totals.start_ns, image.process.start_ns);
        page_.totals.end_ns = std::max(page_.totals.end_ns, image.process.end_ns);
      }
    }
    const auto lost = known.has_scan ? std::optional(totals[Cost::lost]) : std::nullopt;
    page_.totals.heap = heap_figures(totals, lost, known.sample_bytes, is_partial);
    known.has_heap = page_.totals.heap.has_value();
    page_.totals.peak_rss = sum_.peak_rss();
    page_.totals.view = page_.packed_views.size();

    const size_t max_bytes = whole_view_bytes + bytes_left_;
    View& view = whole.view;
    view.costs = columns_of(known, totals, &query_.next);
    view.first_cost = first_cost(totals, is_partial);
    view.chart.command = time_command(query_.next, analysis.window());
    if (!sum_.is_several() && !analysis.window().excludes_rss())
      view.chart.rss = thinned(rss_of_tree(tree), ViewMaker::steps_for(max_bytes));
    page_.packed_views.push_back(whole.pack(analysis, max_bytes));
  }

  const Query& query_;
  RecordingSum sum_;
  PageData page_;
  FrameList frames_;
  ProcessList processes_;
  std::optional<ViewMaker> whole_;  // Unless that would be the view of the only image.
  std::map<const RecordedImage*, size_t> weights_;
  size_t weight_left_ = 0;  // These two are of the images' views that are yet to be made.
  size_t bytes_left_ = views_bytes;
  bool is_adding_ = false;
  std::vector<Cost> first_costs_;
};

}  // namespace
}  // namespace html

void export_html(const Query& query, const PageOptions& page) {
  const html::SourceFolders sources(page.source_folders);
  html::Document document(page.file);
  html::PageMaker maker(query);
  document.write(maker.make(sources));
  maker.sum().warn();
}

}  // namespace tinyprof::analyzer
