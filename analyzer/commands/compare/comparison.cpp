#include "analyzer/commands/compare/comparison.h"

#include <algorithm>
#include <ranges>

#include "analyzer/costs/histograms.h"
#include "analyzer/costs/sampling.h"
#include "analyzer/costs/scheduling.h"
#include "analyzer/render/cells.h"
#include "shared/attribution/function_names.h"
#include "shared/freestanding/saturating.h"

namespace tinyprof::analyzer {
namespace {

SitesByCost sites_of(const Measurement& measurement, std::span<const Cost> costs) {
  SitesByCost sites;
  for (const auto& [cost, ranking] : measurement.lines) {
    if (std::ranges::count(costs, cost) != 0) sites[cost] = ranking.top(SIZE_MAX);
  }
  return sites;
}

// The lines of one function, for one cost.
using Lines = std::vector<const Site*>;

// An edit moves the lines below it, so a number alone does not pair a line with its old self. Lines that cost the same
// cancel. The rest are paired in order if they are as many, and otherwise by number.
const Site* most_changed_line(Cost cost, Lines before, Lines after, bool grew) {
  const auto line_of = [](const Site* site) { return site->place.line; };
  std::ranges::stable_sort(before, {}, line_of);
  std::ranges::stable_sort(after, {}, line_of);
  const Site* const first = after.empty() ? before.front() : after.front();
  for (const bool same_line : {true, false}) {
    std::erase_if(after, [&](const Site* now) {
      const auto twin = std::ranges::find_if(before, [&](const Site* old) {
        return old->value == now->value && (!same_line || line_of(old) == line_of(now));
      });
      if (twin == before.end()) return false;
      before.erase(twin);
      return true;
    });
  }
  const Lines& larger = grew ? after : before;
  const Lines& smaller = grew ? before : after;
  const Site* most = first;
  __int128 most_change = 0;
  for (size_t index = 0; index < larger.size(); ++index) {
    const auto paired = larger.size() == smaller.size() ? smaller.begin() + static_cast<ptrdiff_t>(index)
                                                        : std::ranges::find(smaller, line_of(larger[index]), line_of);
    const uint64_t other = paired == smaller.end() ? 0 : (*paired)->value;
    const __int128 change = number_of(cost, larger[index]->value) - number_of(cost, other);
    if (change <= most_change) continue;
    most_change = change;
    most = grew || paired == smaller.end() ? larger[index] : *paired;
  }
  return most;
}

std::vector<Change> changes_between(SitesByCost&& old_sites, SitesByCost&& new_sites) {
  struct Function {
    Change change;
    std::map<Cost, std::array<Lines, 2>> lines;  // Before and after.
  };
  const ComparableNames names(old_sites, new_sites);
  std::map<std::string, Function> by_name;
  std::array<Costs, 2> totals;
  for (const bool is_after : {false, true}) {
    for (auto& [cost, sites] : is_after ? new_sites : old_sites) {
      for (Site& site : sites) {
        Function& function = by_name[names.key_of(site.place)];
        (is_after ? function.change.after : function.change.before)[cost] += site.value;
        function.lines[cost][is_after ? 1 : 0].push_back(&site);
        totals[is_after ? 1 : 0][cost] += magnitude(number_of(cost, site.value));
      }
    }
  }
  std::multimap<double, Change*, std::greater<>> by_weight;
  for (auto& [name, function] : by_name) {
    Change& change = function.change;
    double shares = 0;
    double largest_share = 0;
    for (const auto& [cost, lines] : function.lines) {
      const double share =
          static_cast<double>(change.distance(cost)) / static_cast<double>(std::max(totals[0][cost], totals[1][cost]));
      shares += share;
      if (share <= largest_share) continue;
      largest_share = share;
      change.place = most_changed_line(cost, lines[0], lines[1], change.grew(cost))->place;
    }
    if (shares != 0) by_weight.emplace(shares, &change);
  }
  std::vector<Change> changes;
  changes.reserve(by_weight.size());
  for (const auto& [shares, change] : by_weight) changes.push_back(std::move(*change));
  return changes;
}

// `thread_sums` has ThreadPeaks::highest_possible_sum of each image.
Measurement::Possible possible_for(const TreeFigures& figures, std::span<const uint64_t> thread_sums) {
  Measurement::Possible possible;
  std::vector<ImageLifetime> heaps;
  std::vector<ImageLifetime> residents;
  std::map<uint32_t, uint64_t> rss_by_image;
  uint64_t most_by_threads = 0;
  for (size_t index = 0; index < figures.images.size(); ++index) {
    const ImageSummary& image = figures.images[index];
    const uint64_t peak = std::max(image.totals[Cost::peak], thread_sums[index]);
    const uint64_t by_threads = peak - image.totals[Cost::peak];
    uint64_t rss = rss_by_image[image.process.image] = image.rss_bytes();
    // A fork shares its parent's pages.
    if (image.process.origin == Origin::fork) {
      rss = std::max(image.totals[Cost::peak], rss - std::min(rss, rss_by_image[image.process.parent_image]));
    }
    heaps.push_back({image.process.start_ns, image.ended_ns, peak});
    residents.push_back({image.process.start_ns, image.ended_ns, rss + by_threads});
    possible.largest_peak = std::max(possible.largest_peak, peak);
    most_by_threads = std::max(most_by_threads, by_threads);
  }
  possible.peak = std::max(figures.totals[Cost::peak], highest_possible_sum(std::move(heaps)));
  possible.rss = std::max(figures.rss_bytes() + most_by_threads, highest_possible_sum(std::move(residents)));
  return possible;
}

}  // namespace

Measurement::Measurement(const Query& query, std::span<const Cost> costs, bool for_baseline, Observer observer)
    : sum(query, {.costs = {costs.begin(), costs.end()},
                  .charger = [this, &query, observer = std::move(observer)](const ImageProfile& image,
                                                                            std::span<const Cost> charged) {
                    SiteFinder finder(image.ledger, image.profile, query.wrappers);
                    for (const Cost cost : charged) lines[cost].add(image.ledger, finder, charges(image.profile, cost));
                    if (observer) observer(image, finder, charged);
                  }}) {
  std::vector<uint64_t> thread_sums;
  for (const Cost cost : costs) lines.try_emplace(cost, cost, Grouping::line, 0);
  for (const RecordedImage& image : analysis().images()) {
    ThreadPeaks threads;
    const auto added = tree.add(image, for_baseline ? std::vector<Consumer*>{&threads} : std::vector<Consumer*>{});
    thread_sums.push_back(threads.highest_possible_sum());
    if (!for_baseline || added->profile.totals[Cost::peak] <= largest_peak.total()) continue;
    SiteFinder finder(added->ledger, added->profile, query.wrappers);
    largest_peak = Ranking();
    largest_peak.add(added->ledger, finder, charges(added->profile, Cost::peak));
  }
  possible = possible_for(tree.finish(), thread_sums);
  for (TreeProfiler& other : sum.trees() | std::views::drop(1)) other.finish();
}

uint64_t Measurement::margin(Cost cost, uint64_t estimate) const {
  if (cost == Cost::net) return tree.net().margin(analysis().sample_bytes());
  return margin_of_error(cost, estimate, analysis().sample_bytes(), figures().calls_variance);
}

ComparableNames::ComparableNames(const SitesByCost& before, const SitesByCost& after) {
  std::map<std::string, std::set<std::string>> builds;  // By file name.
  for (const SitesByCost* side : {&before, &after}) {
    for (const auto& [cost, sites] : *side) {
      for (const Site& site : sites)
        builds[std::filesystem::path(site.place.module).filename()].insert(site.place.build_id);
    }
  }
  for (const auto& [name, ids] : builds) {
    if (ids.size() == 1 && !ids.begin()->empty()) unchanged_.insert(*ids.begin());
  }
}

ComparableNames::ComparableNames(const Measurement& before, const Measurement& after, std::span<const Cost> costs)
    : ComparableNames(sites_of(before, costs), sites_of(after, costs)) {}

std::string ComparableNames::key_of(Place& place) const {
  if (place.named) return bare_name(place.function);
  if (unchanged_.contains(place.build_id)) return place.build_id + place.function.substr(place.function.rfind('+') + 1);
  const std::string module = std::filesystem::path(place.module).filename();
  return place.function = module.empty() ? "(unnamed code)" : fmt::format("(unnamed code in {})", module);
}

std::string growth_text(Cost cost, uint64_t before, uint64_t after) {
  if (number_of(cost, before) < 0 || (before == 0 && number_of(cost, after) < 0)) return "";
  return growth_cell(static_cast<double>(before), static_cast<double>(number_of(cost, after)));
}

std::string Change::text(Cost cost) const { return distance(cost) == 0 ? "" : format_change(cost, delta(cost)); }

void Change::add_fields(Row& row, Cost cost) const {
  const std::string name(info(cost).name);
  row.integer(name + "_before", number_of(cost, before[cost]))
      .integer(name + "_after", number_of(cost, after[cost]))
      .signed_number(name + "_delta", static_cast<int64_t>(after[cost] - before[cost]));
}

std::vector<Change> changes_between(const Measurement& before, const Measurement& after, std::span<const Cost> costs) {
  return changes_between(sites_of(before, costs), sites_of(after, costs));
}

std::vector<Change> changes_of_largest_peak(const Measurement& before, const Measurement& after) {
  return changes_between({{Cost::peak, before.largest_peak.top(SIZE_MAX)}},
                         {{Cost::peak, after.largest_peak.top(SIZE_MAX)}});
}

// At a fault the kernel also maps the file's neighbouring pages, if they are cached. So a first run has fewer.
uint64_t rss_noise(const Measurement& lower, const Measurement& higher) {
  constexpr uint64_t least_noise = 2 << 20;
  const uint64_t files = lower.figures().most_file_bytes;
  return (least_noise + std::min(excess(higher.figures().most_file_bytes, files), files / 2)) *
         higher.sum.trees().size();
}

}  // namespace tinyprof::analyzer
