#include "analyzer/attribution/site_histories.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "analyzer/costs/steady_growth.h"

namespace tinyprof::analyzer {

void SiteHistory::add_fields(Row& row) const {
  add_place(row, place);
  row.flag("steady", is_steady)
      .real("bytes_per_second", std::round(bytes_per_second * 1000) / 1000)
      .number("highest_bytes", highest)
      .number("end_bytes", at_end);
  if (is_steady) row.number("from_ns", from_ns).number("to_ns", to_ns).number("grown_bytes", grown_bytes);
}

void SiteHistories::add(const ReplayResult& ledger, const Profile& profile, SiteFinder& finder,
                        const HistoryCounter::Result& history) {
  const TimeSteps own{history.origin_ns, history.stacks.step_ns, history.last_ns};
  use_steps(steps_ ? steps_->joined(own) : own);
  const TimeSteps steps = steps_.value_or(own);
  sample_bytes_ = std::max(sample_bytes_, ledger.sample_bytes());

  struct Share {
    uint64_t live = 0;
    uint64_t at_peak = 0;
  };
  absl::flat_hash_map<uint32_t, Share> shares;  // Of this image, by site.
  FramePlaces frames(ledger, places_);
  std::vector<std::optional<uint32_t>> sites(ledger.stacks.size());
  const auto site_of = [&](StackIndex stack) {
    std::optional<uint32_t>& site = sites.at(stack);
    if (site) return *site;
    site = frames.number_of(finder.site(stack));
    sums_.resize(places_.size());
    sums_[*site].changes.resize(steps.size() + 1);
    return *site;
  };

  for (size_t index = 0; index < history.stacks.steps.size(); ++index) {
    const auto& [stacks, bytes] = history.stacks.steps[index];
    const size_t step = steps.index_of(own, index);
    for (size_t entry = 0; entry < stacks.size(); ++entry) {
      const uint32_t site = site_of(stacks[entry]);
      sums_[site].changes[step] += static_cast<uint64_t>(bytes[entry]);
      shares[site].live += static_cast<uint64_t>(bytes[entry]);
    }
  }
  // A spike within one step leaves no trace in the history.
  for (const Charge& charge : charges(profile, Cost::peak)) shares[site_of(charge.stack)].at_peak += charge.value;

  const size_t last_step = std::max(steps.index_of(own, own.size() - 1), steps.index_of(own.end_ns));
  const bool has_ended = ledger.ended_ns() && !profile.window_closed;
  for (const auto& [site, share] : shares) {
    Sum& sum = sums_[site];
    if (has_ended) sum.changes[last_step + 1] -= share.live;
    sum.at_end += share.live;
    sum.first_ns = std::min(sum.first_ns, history.first_ns);
    sum.last_ns = std::max(sum.last_ns, history.last_ns);
    if (share.at_peak > sum.at_peak)
      std::tie(sum.at_peak, sum.peak_ns) = std::pair(share.at_peak, profile.peak_time_ns);
  }
}

void SiteHistories::use_steps(const TimeSteps& steps) {
  const TimeSteps old = std::exchange(steps_, steps).value_or(steps);
  if (old == steps) return;
  for (Sum& sum : sums_) {
    if (old.start_ns == steps.start_ns && old.step_ns == steps.step_ns) {
      sum.changes.resize(steps.size() + 1);
      continue;
    }
    const std::vector<uint64_t> changes = std::exchange(sum.changes, std::vector<uint64_t>(steps.size() + 1));
    for (size_t index = 0; index < old.size(); ++index) sum.changes[steps.index_of(old, index)] += changes[index];
    sum.changes[steps.index_of(old.end_ns) + 1] += changes.back();
  }
}

bool SiteHistories::can_judge(const Sum& sum) const {
  return steps_ && excess(sum.last_ns, sum.first_ns) >= least_judged_ns &&
         steps_->index_of(sum.last_ns) - steps_->index_of(sum.first_ns) + 1 >= least_judged_steps;
}

bool SiteHistories::can_judge() const {
  return std::ranges::any_of(sums_, [this](const Sum& sum) { return can_judge(sum); });
}

std::optional<SiteHistory> SiteHistories::history_of(uint32_t site, bool only_steady) const {
  const Sum& sum = sums_[site];
  if (!steps_ || (only_steady && !can_judge(sum))) return std::nullopt;
  const TimeSteps& steps = *steps_;
  std::vector<uint64_t> levels(steps.size());
  std::partial_sum(sum.changes.begin(), sum.changes.end() - 1, levels.begin());
  const size_t first = steps.index_of(sum.first_ns);
  const std::span alive = std::span(levels).first(steps.index_of(sum.last_ns) + 1).subspan(first);
  const std::vector<double> judged(alive.begin(), alive.end());
  const std::optional<SteadyGrowth> growth =
      steady_growth(std::span(judged).first(can_judge(sum) ? judged.size() : 0), sample_bytes_);
  if (!growth && only_steady) return std::nullopt;

  SiteHistory history{.place = places_[site], .levels = std::move(levels), .at_end = sum.at_end};
  uint64_t& at_peak = history.levels[steps.index_of(sum.peak_ns)];
  at_peak = std::max(at_peak, sum.at_peak);
  history.highest = std::ranges::max(history.levels);
  const double per_step = growth ? growth->bytes_per_step : median_slope(judged);
  history.bytes_per_second = per_step * 1e9 / static_cast<double>(steps.step_ns);
  if (!growth) return history;
  history.is_steady = true;
  history.from_ns = std::max(sum.first_ns, steps.start_of(first + growth->first));
  const uint64_t last_start_ns = steps.start_of(first + growth->last);
  history.to_ns = last_start_ns + std::min(steps.step_ns, sum.last_ns - last_start_ns);
  history.grown_bytes = static_cast<uint64_t>(std::clamp(judged[growth->last] - judged[growth->first], 0.0, 0x1p63));
  return history;
}

std::vector<SiteHistory> SiteHistories::sorted(bool only_steady) const {
  std::vector<SiteHistory> sites;
  for (uint32_t site = 0; site < sums_.size(); ++site) {
    if (auto history = history_of(site, only_steady)) sites.push_back(std::move(*history));
  }
  const auto rank = [](const SiteHistory& site) {
    return std::tuple(site.is_steady, site.is_steady ? site.bytes_per_second : 0, site.highest);
  };
  std::ranges::sort(sites, [&](const SiteHistory& one, const SiteHistory& other) {
    return rank(one) != rank(other) ? rank(one) > rank(other) : ByName()(one.place, other.place);
  });
  return sites;
}

std::vector<SiteHistory> SiteHistories::steady() const { return sorted(true); }
std::vector<SiteHistory> SiteHistories::all() const { return sorted(false); }

}  // namespace tinyprof::analyzer
