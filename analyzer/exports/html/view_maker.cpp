#include "analyzer/exports/html/view_maker.h"

#include <algorithm>
#include <set>

#include "analyzer/exports/html/chart.h"
#include "analyzer/exports/html/limits.h"
#include "analyzer/exports/html/stack_columns.h"
#include "analyzer/figures/unknowns.h"
#include "analyzer/resident/explanation.h"

namespace tinyprof::analyzer::html {

CostColumn column_for(Cost cost, uint64_t sample_bytes) {
  const CostInfo& about = info(cost);
  return {.cost = cost,
          .key = std::string(about.name),
          .meaning = std::string(about.meaning),
          .in_bytes = about.in_bytes(),
          .estimated = sample_bytes != 0 && about.if_sampled == CostInfo::IfSampled::estimated,
          .command = {}};
}

RowsOfLedger ViewMaker::add_rows(const ImageProfile& image, SiteFinder& finder, std::span<const Cost> costs,
                                 std::span<const uint64_t> most_live) {
  constexpr size_t max_thread_names = 200;
  absl::flat_hash_map<uint32_t, uint32_t> groups;  // By thread.
  const auto group = [&](uint32_t thread) {
    const auto [entry, added] = groups.try_emplace(thread);
    if (!added) return entry->second;
    const bool is_split = image.profile.split != Split::by_stack;
    const std::string name = shown(thread_name_label(is_split ? image.ledger.threads[thread].name : std::nullopt));
    const bool has_room = thread_names_.texts().size() < max_thread_names || thread_names_.contains(name);
    return entry->second = thread_names_.index(has_room ? name : "(other names)");
  };
  for (const Cost cost : costs) {
    if (is_signed(cost)) continue;
    const std::vector<Charge> charged = charges(image.profile, cost);
    Unknowns& unknowns = unknowns_[cost];
    unknowns.total += image.profile.totals[cost];
    unknowns.cut_short += cut_short(image.ledger, charged);
    unknowns.missing_flags.add(image.ledger, charged);
  }
  return table_.add({image.ledger, image.profile, costs, group, most_live}, finder);
}

void ViewMaker::add_warnings() {
  for (CostColumn& column : view.costs) {
    const Unknowns& unknowns = unknowns_[column.cost];
    if (const auto notice = cut_short_notice(column.cost, unknowns.cut_short, unknowns.total))
      column.warnings.push_back(*notice + ".");
    for (const auto& remedy : unknowns.missing_flags.remedies(column.cost, unknowns.total))
      column.warnings.push_back(fmt::format("{} {}.", remedy.notice, fmt::join(remedy.steps, "; ")));
  }
}

void ViewMaker::add_costs(const ImageProfile& image, SiteFinder& finder, std::span<const Cost> costs) {
  add_rows(image, finder, costs, {});
}

void ViewMaker::add(const ImageProfile& image, SiteFinder& finder, std::span<const Cost> costs, HeapRounds& rounds) {
  const ReplayResult& ledger = image.ledger;
  RowsOfLedger rows = add_rows(image, finder, costs, rounds.most_live);
  if (of_ == Of::recordings) return;
  images_.push_back({&image.image, std::move(rows)});
  curves_.push_back(std::move(rounds.curve));
  const std::optional<uint64_t> ended_ns = ledger.ended_ns();
  if (of_ == Of::tree) curves_.back().ended_ns = ended_ns;
  if (of_ == Of::image) {
    ended_ns_ = ended_ns.value_or(UINT64_MAX);
    view.chart.by_events = ledger.end_ns == 0;
  }
  const Timeline& heap = view.chart.by_events ? image.profile.heap_by_seq : image.profile.heap_by_time;
  if (ledger.heap_recorded()) heap_.add(heap, curves_.back().ended_ns);
  add_marks(ledger, rounds);
  if (view.chart.by_events) {
    first_ns_ = 0;
    last_ns_ = ledger.events;
  } else if (ledger.window_start_ns) {
    first_ns_ = std::min(first_ns_, excess(*ledger.window_start_ns, 1));
    // At a tree's very end, the command line counts what each image has left, however early it ended.
    const bool ends_before = ledger.window_end_ns || of_ == Of::tree;
    uint64_t last_ns = excess(ledger.window_end_ns.value_or(ledger.end_ns), ends_before ? 1 : 0);
    if (!ends_before && !rounds.mark_times_ns.empty()) last_ns = std::max(last_ns, rounds.mark_times_ns.back() + 2);
    last_ns_ = std::max(last_ns_, last_ns);
  }
}

void ViewMaker::add_marks(const ReplayResult& ledger, const HeapRounds& rounds) {
  constexpr size_t max_mark_bytes = 60;
  marks_ += ledger.marks.size();
  std::set<std::string_view> names;
  for (size_t index = 0; index < ledger.marks.size() && view.chart.marks.size() < max_marks; ++index) {
    const Mark& mark = ledger.marks[index];
    Chart::Mark& added = view.chart.marks.emplace_back(Chart::Mark{mark.time_ns, shown(mark.name, max_mark_bytes), {}});
    if (of_ != Of::image) {
      ++added.time_ns;  // A window that starts at the very time of a round has that round's events.
      continue;
    }
    added.time_ns = view.chart.by_events ? mark.seq : rounds.mark_times_ns[index];
    mark_seqs_[added.time_ns] = mark.seq;
    if (names.insert(mark.name).second && mark.name.size() <= max_mark_bytes) added.argument = mark_argument(mark.name);
  }
}

size_t ViewMaker::steps_for(size_t max_bytes) { return std::clamp<size_t>(max_bytes / 200, 32, MomentGrid::max_steps); }

void ViewMaker::draw_heap(const MomentGrid* grid, size_t steps) {
  std::vector<TimelinePoint> points;
  const uint64_t until_ns = grid != nullptr ? grid->points().front().time_ns : last_ns_;
  if (until_ns > first_ns_ && has_heap()) {
    const TimeSteps coarse{first_ns_, (until_ns - first_ns_) / std::min(steps, Timeline::max_steps) + 1, until_ns};
    for (const uint64_t bytes : heap_.highest(coarse)) points.emplace_back(coarse.start_of(points.size()), bytes);
  }
  if (grid != nullptr) {
    for (const MomentGrid::Point& point : grid->points()) points.emplace_back(point.time_ns, point.heap_bytes);
  }
  view.chart.heap = thinned(points, 2 * steps);
}

// A time names the end of a round. After an image has ended, the command line takes it to have no blocks.
std::vector<uint64_t> ViewMaker::seqs_of(const MomentGrid& grid) const {
  std::vector<uint64_t> seqs(grid.size());
  if (of_ != Of::image) return seqs;
  const MomentGrid::Cuts cuts = grid.cuts_of(0);
  for (size_t moment = 0; moment < seqs.size(); ++moment) {
    const MomentGrid::Point& point = grid.points()[moment];
    if (const auto mark = mark_seqs_.find(point.time_ns); mark != mark_seqs_.end()) {
      seqs[moment] = mark->second;
    } else if (point.is_peak || point.time_ns > ended_ns_ || point.time_ns == last_ns_) {
      seqs[moment] = cuts.seq_at(moment);
    }
  }
  return seqs;
}

std::string ViewMaker::pack(Analysis& analysis, size_t max_bytes) {
  constexpr size_t bytes_for_each_answer = 2000;
  answers.fill(view, frames_, std::clamp<size_t>(max_bytes / bytes_for_each_answer, 10, 100));
  add_warnings();
  view.groups = thread_names_.texts();
  note_cut(view, view.chart.marks.size(), marks_, "marks", "export --to perfetto");
  std::ranges::stable_sort(view.chart.marks, {}, &Chart::Mark::time_ns);
  std::vector<Cost> costs(view.costs.size());
  std::ranges::transform(view.costs, costs.begin(), &CostColumn::cost);
  const Pruning pruning(table_, costs);

  const size_t steps = steps_for(max_bytes);
  const uint64_t dropped_until_ns = analysis.events_read().from_ns();
  const uint64_t from_ns = dropped_until_ns > first_ns_ ? dropped_until_ns + 1 : first_ns_;
  if (!has_heap() || view.chart.by_events || from_ns >= last_ns_ || !analysis.can_replay_again()) {
    draw_heap(nullptr, steps);
    return packed_within(view, pruning, nullptr, frames_, max_bytes);
  }
  std::vector<uint64_t> given_ns{from_ns, last_ns_};
  for (const Chart::Mark& mark : view.chart.marks) {
    if (mark.time_ns > from_ns && mark.time_ns < last_ns_) given_ns.push_back(mark.time_ns);
  }
  MomentGrid grid(curves_, std::move(given_ns), steps);
  draw_heap(&grid, steps);
  view.chart.starts_empty = from_ns == first_ns_;
  view.chart.has_net = !analysis.window().has_start();  // Otherwise the blocks from before the window are missing.
  CohortTable cohorts(grid, pruning, node_limit_for(max_bytes), cohort_limit_for(max_bytes));
  for (uint32_t index = 0; index < images_.size(); ++index) {
    CohortCounter counter(cohorts, images_[index].rows, index);
    if (curves_[index].folds() != 0) analysis.replay_again(*images_[index].image, {&counter});
  }
  const SelectableTime time{cohorts, seqs_of(grid)};
  return packed_within(view, pruning, &time, frames_, max_bytes);
}

}  // namespace tinyprof::analyzer::html
