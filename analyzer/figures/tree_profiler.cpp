#include "analyzer/figures/tree_profiler.h"

#include <algorithm>
#include <cassert>

#include "analyzer/costs/histograms.h"
#include "analyzer/costs/rss.h"
#include "analyzer/costs/sampling.h"
#include "analyzer/figures/snapshot_costs.h"
#include "analyzer/resident/explanation.h"

namespace tinyprof::analyzer {
namespace {

void charge_snapshot(SnapshotCosts& snapshot, std::span<const Cost> costs, ImageProfile& image, TreeFigures& figures) {
  for (const Cost cost : costs) {
    if (const auto used = snapshot.charge(cost, image.profile)) {
      figures.snapshots[cost].push_back(*used);
    } else if (cost == Cost::pinned) {
      figures.lacks_rounding |= snapshot.lacks_rounding();
    }
  }
}

std::vector<const ledger::RssHistory*> addresses_of(const std::vector<ledger::RssHistory>& histories) {
  std::vector<const ledger::RssHistory*> addresses;
  addresses.reserve(histories.size());
  for (const ledger::RssHistory& history : histories) addresses.push_back(&history);
  return addresses;
}

}  // namespace

TreeProfiler::TreeProfiler(const Query& query, Request request)
    : request_(std::move(request)),
      leaks_(query.leaks, request_.costs),
      analysis_(query.recording),
      scans_({analysis_.moments().resolve(request_.at.value_or(At::exit())), request_.needs_retainers},
             analysis_.recording()),
      primary_image_(&analysis_.primary()) {
  std::ranges::copy_if(request_.costs, std::back_inserter(snapshot_costs_), needs_snapshot);
  if (request_.at) request_.at = scans_.request().at;
  if (std::ranges::count(request_.costs, Cost::net) != 0 &&
      !(request_.net_is_optional && NetMeter::obstacle(analysis_)))
    net_.emplace(analysis_, leaks_, request_.costs.size() == 1);
}

void TreeProfiler::charge(const ImageProfile& image, std::span<const Cost> costs) const {
  if (request_.charger && !costs.empty()) request_.charger(image, costs);
}

void TreeProfiler::follow_rss(const ledger::TreeRss::Observer& observer) const {
  const std::vector<const ledger::RssHistory*> images = addresses_of(rss_);
  ledger::TreeRss(images).peak(observer);
}

Split TreeProfiler::split_for(const RecordedImage& image) const {
  if (!request_.split_is_optional) return request_.split;
  const Window& window = analysis_.window();
  const bool has_moment = window.has_start() || window.until || window.last_seq;
  const ledger::Checkpoints checkpoints = ledger::checkpoints_in(image.ledger);
  const bool uses_them =
      checkpoints == ledger::Checkpoints::in_place_of_past || (checkpoints == ledger::Checkpoints::some && has_moment);
  return uses_them ? Split::by_stack : request_.split;
}

// A report with no charger may read any figure.
bool TreeProfiler::needs_peak() const {
  return !request_.charger || std::ranges::count(request_.costs, Cost::peak) != 0;
}

// Checkpoints have the peak of all images together.
bool TreeProfiler::can_use_saved_peak() const { return analysis_.has_every_image() && !analysis_.window().pool; }

std::shared_ptr<ImageProfile> TreeProfiler::add(const RecordedImage& image, std::vector<Consumer*> consumers) {
  assert(index_of(image) == figures_.images.size());
  const Split split = split_for(image);
  CostAccumulator accumulator(split);
  if (request_.charger) accumulator.need_only(request_.costs);
  // A mark or an event's number ends the window at another time in each image.
  const Window& window = analysis_.window();
  const bool ends_at_once = !window.last_seq && (!window.until || std::holds_alternative<uint64_t>(*window.until));
  if (is_tree() && needs_peak() && !(ends_at_once && (window.has_start() || can_use_saved_peak())))
    accumulator.need_every_round();
  RssCounter rss;
  std::optional<SnapshotCosts> snapshot;
  consumers.insert(consumers.begin(), {&accumulator, &rss});
  CalledFunctions called;
  if (leaks_.has_suppressions()) consumers.push_back(&called);
  accumulator.choose_scan(scans_.request());
  if (is_tree()) {
    accumulator.keep_curve();
  } else if (!snapshot_costs_.empty()) {
    consumers.push_back(&snapshot.emplace(request_.at, snapshot_costs_, split).consumer());
  }
  auto result = std::make_shared<ImageProfile>(
      ImageProfile{image, analysis_.replay(image, consumers), accumulator.take(), rss.timeline()});
  const ReplayResult& ledger = result->ledger;
  Profile& profile = result->profile;
  for (const Cost cost : request_.costs) require_cost(ledger, cost);
  if (request_.at) analysis_.events_read().require(*request_.at, ledger);
  analysis_.moments().require_at_not_past_end(ledger);
  drop_held_if_ended(analysis_, analysis_.bounds_of(image), ledger, profile);
  leaks_.apply(ledger, called, profile);
  if (net_) net_->charge(image, ledger, profile);
  if (snapshot) charge_snapshot(*snapshot, snapshot_costs_, *result, figures_);

  scans_.add(figures_.images.emplace_back(image, ledger, profile, rss.peak()), ledger, profile);
  figures_.totals += profile.totals;
  figures_.calls_variance += profile.calls_variance;
  figures_.largest_peak = std::max(figures_.largest_peak, profile.totals[Cost::peak]);
  HeapCurve& curve = curves_.emplace_back(std::exchange(profile.curve, {}));
  curve.image = figures_.images.back().process.image;
  curve.ended_ns = ledger.ended_ns();
  first_window_end_ns_ = std::min(first_window_end_ns_, ledger.window_end_ns.value_or(UINT64_MAX));
  rss_.push_back(rss.history());
  figures_.most_file_bytes = std::max(figures_.most_file_bytes, rss_.back().most_file_bytes());
  if (is_primary(image)) primary_ = result;

  std::vector<Cost> known = request_.costs;
  if (is_tree()) std::erase_if(known, [](Cost cost) { return cost == Cost::peak || needs_snapshot(cost); });
  charge(*result, known);
  return result;
}

const TreeFigures& TreeProfiler::finish() {
  for (const RecordedImage& image : std::span(analysis_.images()).subspan(figures_.images.size())) add(image);
  figures_.rss = ledger::peak_rss(addresses_of(rss_), analysis_.has_every_image());
  figures_.peak_time_ns = primary_->profile.peak_time_ns;
  add_forgotten_images();
  if (is_tree()) {
    charge_peak(find_peak());
    if (!snapshot_costs_.empty()) charge_snapshots(snapshot_costs_);
  }
  for (const Cost cost : snapshot_costs_) {
    if (!analysis_.heap_recorded() || figures_.snapshots.contains(cost)) continue;
    if (cost == Cost::pinned && figures_.lacks_rounding) {
      throw Error("UnknownSizeClasses",
                  "the allocator's size classes are not known, so pinned bytes cannot be told from rounding; "
                  "`resident` gives their sum, and its sites",
                  primary_->ledger.path);
    }
    throw no_snapshot(request_.at.value_or(At::peak()), primary_->ledger);
  }
  if (const auto used = figures_.snapshots.find(Cost::resident);
      used != figures_.snapshots.end() && figures_.rss && request_.at.value_or(At::peak()).which == At::Which::peak) {
    uint64_t rss_bytes = 0;
    for (const SnapshotInfo& snapshot : used->second) rss_bytes += snapshot.sample.program_rss();
    analysis_.events_read().require_snapshot_near(*figures_.rss, rss_bytes);
  }
  return figures_;
}

// They ended before any window that has a start.
void TreeProfiler::add_forgotten_images() {
  const ledger::ForgottenImages* forgotten = analysis_.events_read().forgotten();
  if (forgotten == nullptr || analysis_.window().has_start() || analysis_.window().pool) return;
  const std::optional<ledger::PeakRss>& rss = analysis_.recording().dropped.peak_rss;
  if (rss && rss->bytes > figures_.rss_bytes() && rss->time_ns < first_window_end_ns_) figures_.rss = rss;
  figures_.largest_peak = std::max(figures_.largest_peak, forgotten->largest_peak_bytes);

  Amount live = forgotten->leaked;
  live += forgotten->runtime;
  ImageProfile sums{primary_->image, {}, {}};
  sums.profile.totals = costs_of({.allocated = forgotten->allocated,
                                  .at_peak = {},
                                  .at_end = live,
                                  .at_window_end = live,
                                  .lost = forgotten->lost,
                                  .reachable = forgotten->reachable,
                                  .temporary = forgotten->temporary,
                                  .mappings = forgotten->mappings,
                                  .mapped = forgotten->mapped,
                                  .growth = forgotten->growth});
  // They had ended before any moment that can be asked for, but the end.
  if (analysis_.window().until) sums.profile.totals.set(Cost::held, {});
  leaks_.apply(forgotten->runtime, sums.profile.totals);
  if (net_) {
    sums.profile.totals.set(Cost::net, sums.profile.totals.amount(Cost::held));
    net_->add_held_after(sums.profile.totals[Cost::held]);
  }
  sums.profile.stacks.push_back({.costs = sums.profile.totals});
  figures_.totals += sums.profile.totals;
  std::vector<Cost> costs = request_.costs;
  std::erase_if(costs, [](Cost cost) { return cost == Cost::peak || needs_snapshot(cost); });
  charge(sums, costs);
}

PeakOfTree TreeProfiler::find_peak() const {
  const auto& dropped = analysis_.recording().dropped;
  const bool has_forgotten = analysis_.events_read().forgotten() != nullptr && !analysis_.window().has_start();
  const bool lacks_rounds =
      has_forgotten || std::ranges::any_of(curves_, [](auto& curve) { return curve.start.has_value(); });
  if (!lacks_rounds) return peak_of_tree(curves_);
  if (can_use_saved_peak()) {
    PeakOfTree peak = peak_of_tree(curves_, has_forgotten ? dropped.tree_peak : ledger::TreePeak::Moments());
    if (peak.latest_saved_ns < first_window_end_ns_) return peak;
  }

  // Of images that ran one after another, such as those of one process, the peak is that of the largest.
  std::vector<const ImageSummary*> heaps;
  for (const ImageSummary& image : figures_.images) {
    if (image.totals[Cost::peak] != 0) heaps.push_back(&image);
  }
  const auto overlap = [](const ImageSummary* one, const ImageSummary* next) {
    return one->ended_ns > next->process.start_ns;
  };
  if (needs_peak() &&
      ((has_forgotten && can_use_saved_peak()) || std::ranges::adjacent_find(heaps, overlap) != heaps.end())) {
    const EventsRead& events = analysis_.events_read();
    throw events.refusal("the peak of this part of the run", "Add --since " + earliest_time_text(events.from_ns()));
  }
  const auto largest =
      std::ranges::max_element(figures_.images, {}, [](auto& image) { return image.totals[Cost::peak]; });
  PeakOfTree peak{largest->totals[Cost::peak], largest->peak_time_ns, 0, std::vector(curves_.size(), PeakSeqs{0})};
  peak.seqs[largest - figures_.images.begin()].clear();
  return peak;
}

void TreeProfiler::charge_peak(const PeakOfTree& peak) {
  figures_.totals.set(Cost::peak, {peak.bytes, 0});
  figures_.peak_time_ns = peak.time_ns;
  if (std::ranges::count(request_.costs, Cost::peak) == 0) return;
  const auto charge_share = [&](const ImageProfile& image) {
    figures_.totals.set(Cost::peak,
                        {peak.bytes, figures_.totals.blocks(Cost::peak) + image.profile.totals.blocks(Cost::peak)});
    charge(image, std::array{Cost::peak});
  };
  for (const RecordedImage& image : analysis_.images()) {
    const PeakSeqs& seqs = peak.seqs[index_of(image)];
    if (!seqs.empty() && std::ranges::max(seqs) == 0) continue;
    // Most trees are one large program with shells around it. If the tree's peak is that program's own, it need not be
    // replayed again.
    if (is_primary(image) && seqs == primary_->profile.peak_seqs) {
      charge_share(*primary_);
      continue;
    }
    CostAccumulator accumulator(split_for(image));
    accumulator.need_only(std::array{Cost::peak});
    accumulator.take_peak_at(seqs);
    charge_share({image, analysis_.replay_again(image, {&accumulator}), accumulator.take()});
  }
}

// At a time, and at the peak of the tree's RSS, only the images that are alive then count. Each image has an exit and
// marks of its own.
bool TreeProfiler::is_measured_at_snapshot(size_t index, std::optional<At>& at) const {
  const ImageSummary& image = figures_.images[index];
  if (!image.heap_recorded) return false;
  if (!is_tree() || (at && at->which == At::Which::mark)) return true;
  if (at && at->which == At::Which::exit)
    return image.process.ended != ledger::EndKind::exec || is_primary(analysis_.images()[index]);
  const bool at_time = at && at->which == At::Which::time;
  if (!at_time && (!figures_.rss || !image.rss)) return false;
  const uint64_t time_ns = at_time ? at->time_ns : figures_.rss->time_ns;
  // The image that makes the peak nearly alone has a snapshot that was taken for it.
  if (!at_time && is_primary(analysis_.images()[index]) && image.rss->bytes >= figures_.rss->bytes / 10 * 8)
    return true;
  // An image that was at its own peak then also uses its peak snapshot: the one nearest in time may be from while it
  // was still growing.
  if (at_time || rss_[index].bytes_at(time_ns) < image.rss->bytes / 20 * 19)
    at = At{.which = At::Which::time, .time_ns = time_ns};
  return image.is_alive_at(time_ns);
}

void TreeProfiler::charge_snapshots(std::span<const Cost> costs) {
  for (const RecordedImage& image : analysis_.images()) {
    std::optional<At> at = request_.at;
    if (!is_measured_at_snapshot(index_of(image), at)) continue;
    const Split split = split_for(image);
    CostAccumulator accumulator(split);
    accumulator.need_only(costs);
    SnapshotCosts snapshot(at, costs, split);
    ImageProfile measured{image, analysis_.replay_again(image, {&accumulator, &snapshot.consumer()}),
                          accumulator.take()};
    charge_snapshot(snapshot, costs, measured, figures_);
    for (const Cost cost : costs) figures_.totals[cost] += measured.profile.totals[cost];
    charge(measured, costs);
  }
}

bool TreeProfiler::add_cost(Cost cost) {
  const bool lacks_peak = figures_.rss && figures_.rss->time_ns < analysis_.events_read().from_ns();
  if (lacks_peak && !request_.at) return figures_.snapshots.contains(cost);
  if (!figures_.snapshots.contains(cost) && analysis_.can_replay_again()) charge_snapshots({&cost, 1});
  return figures_.snapshots.contains(cost);
}

}  // namespace tinyprof::analyzer
