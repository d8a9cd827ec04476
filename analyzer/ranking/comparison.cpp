#include "analyzer/ranking/comparison.h"

#include <algorithm>
#include <set>

#include "analyzer/costs/sampling.h"
#include "analyzer/ranking/function_names.h"
#include "shared/support/text.h"

namespace tinyprof::analyzer {
namespace {

using SitesByCost = std::map<Cost, std::vector<Site>>;

SitesByCost all_sites(const Measurement& measurement, std::span<const Cost> costs) {
  SitesByCost sites;
  for (const Cost cost : costs) sites[cost] = measurement.functions.at(cost).top(SIZE_MAX);
  return sites;
}

// The modules with unnamed code that are the same build in both recordings, or are in only one of them.
std::set<std::string> steady_builds(const SitesByCost& before, const SitesByCost& after) {
  std::map<std::string, std::set<std::string>> builds;  // By file name.
  for (const SitesByCost* side : {&before, &after}) {
    for (const auto& [cost, sites] : *side) {
      for (const Site& site : sites)
        builds[std::filesystem::path(site.place.module).filename()].insert(site.place.build_id);
    }
  }
  std::set<std::string> steady;
  for (const auto& [name, ids] : builds) {
    if (ids.size() == 1 && !ids.begin()->empty()) steady.insert(*ids.begin());
  }
  return steady;
}

// Gives the name that a place has in any build. An offset means nothing once its module is rebuilt, and neither does
// an address outside every module, so such code becomes one place.
std::string make_comparable(Place& place, const std::set<std::string>& steady) {
  if (place.named) return bare_name(place.function);
  if (steady.contains(place.build_id)) return place.build_id + place.function.substr(place.function.rfind('+') + 1);
  const std::string module = std::filesystem::path(place.module).filename();
  return place.function = module.empty() ? "(unnamed code)" : fmt::format("(unnamed code in {})", module);
}

}  // namespace

std::vector<Cost> compared_costs(const Invocation& invocation) {
  if (!invocation.has("--by")) return {Cost::peak, Cost::leaked, Cost::calls, Cost::bytes};
  std::vector<Cost> costs;
  for (const std::string& name : invocation.values("--by")) {
    if (const Cost cost = parse_cost(name); std::ranges::count(costs, cost) == 0) costs.push_back(cost);
  }
  return costs;
}

Measurement::Measurement(const Invocation& invocation, std::string_view argument, std::span<const Cost> costs)
    : analysis(invocation.analysis(argument)), leaks(invocation) {
  const Wrappers wrappers(invocation.values("--alloc-fn"));
  for (const Cost cost : costs) functions.try_emplace(cost, Grouping::function);
  for (const Image& image : analysis.images()) {
    Profiler profiler;
    const Ledger ledger = analysis.replay(image, {&profiler});
    Profile profile = profiler.take();
    if (functions.contains(Cost::leaked)) {
      leaks.suppress(ledger, profile);
      leaks.set_runtime_apart(ledger, profile);
    }
    totals += profile.totals;
    SiteFinder finder(ledger, wrappers);
    for (auto& [cost, ranking] : functions) {
      require_cost(ledger, cost);
      ranking.add(ledger, finder, charges(profile, cost));
    }
    if (profile.totals[Cost::peak] > largest_peak.total()) {
      largest_peak = Ranking(Grouping::function);
      largest_peak.add(ledger, finder, charges(profile, Cost::peak));
    }
  }
  totals[Cost::peak] = largest_peak.total();
}

std::string Change::text(Cost cost) const {
  return distance(cost) == 0 ? "" : (grew(cost) ? "+" : "-") + format_cost(cost, distance(cost));
}

void Change::add_fields(Row& row, Cost cost) const {
  const std::string name(info(cost).name);
  row.number(name + "_before", before[cost])
      .number(name + "_after", after[cost])
      .signed_number(name + "_delta", static_cast<int64_t>(after[cost] - before[cost]));
}

std::vector<Change> changes_between(const Measurement& before, const Measurement& after, std::span<const Cost> costs) {
  SitesByCost old_sites = all_sites(before, costs);
  SitesByCost new_sites = all_sites(after, costs);
  const std::set<std::string> steady = steady_builds(old_sites, new_sites);
  std::map<std::string, Change> by_name;
  for (const auto& [sites, side] : {std::pair(&new_sites, &Change::after), {&old_sites, &Change::before}}) {
    for (const Cost cost : costs) {
      for (Site& site : sites->at(cost)) {
        const auto [entry, added] = by_name.try_emplace(make_comparable(site.place, steady));
        if (added) entry->second.place = std::move(site.place);
        (entry->second.*side)[cost] += site.value;
      }
    }
  }

  const auto weight = [&](const Change& change) {
    double shares = 0;
    for (const Cost cost : costs) {
      const uint64_t total =
          std::max({before.functions.at(cost).total(), after.functions.at(cost).total(), uint64_t{1}});
      shares += static_cast<double>(change.distance(cost)) / static_cast<double>(total);
    }
    return shares;
  };
  std::multimap<double, Change*, std::greater<>> by_weight;
  for (auto& [name, change] : by_name) {
    if (change.before.values != change.after.values) by_weight.emplace(weight(change), &change);
  }
  std::vector<Change> changes;
  changes.reserve(by_weight.size());
  for (const auto& [shares, change] : by_weight) changes.push_back(std::move(*change));
  return changes;
}

void write_caveats_of(std::string_view side, const Analysis& analysis, const Invocation& invocation) {
  Output& out = invocation.out();
  const std::vector<std::string> reasons = analysis.reason_lines();
  const uint64_t sample_bytes = analysis.sample_bytes();
  if (invocation.format() == Format::jsonl) {
    if (!reasons.empty()) {
      Row(out, Format::jsonl, "integrity")
          .word("recording", side)
          .word("integrity", "incomplete")
          .texts("reasons", reasons);
    }
    if (sample_bytes != 0)
      Row(out, Format::jsonl, "sampling").word("recording", side).number("sample_bytes", sample_bytes);
    return;
  }
  if (reasons.empty() && sample_bytes == 0) return;
  out.print("{}\n", out.styled(Style::warning,
                               fmt::format("{}, {}:", side, terminal_safe(analysis.recording().path.native()))));
  analysis.write_caveats(out, Format::text);
}

}  // namespace tinyprof::analyzer
