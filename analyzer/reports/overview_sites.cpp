#include "analyzer/reports/overview_sites.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>

#include "analyzer/reports/image_summary.h"
#include "shared/support/text.h"
#include "shared/support/units.h"

namespace tinyprof::analyzer {
namespace {

constexpr size_t max_sites = 3;
constexpr size_t function_width = 46;
constexpr double least_percent_under = 10;  // A caller with less would point the reader the wrong way.

double percent(uint64_t part, uint64_t whole) { return 100 * static_cast<double>(part) / static_cast<double>(whole); }

std::string function_column(const Place& place) { return clipped(function_text(place), function_width); }

}  // namespace

std::string list_heading(const Output& out, std::string_view title, size_t listed, size_t count) {
  const std::string part = listed < count ? fmt::format(" ({} of {})", listed, format_count(count)) : "";
  return fmt::format("{}{}\n", out.styled(Style::heading, title), part.empty() ? part : out.styled(Style::faint, part));
}

OverviewSites::OverviewSites(const Ledger& ledger, const Profile& profile, const Wrappers& wrappers) {
  SiteFinder finder(ledger, wrappers);
  for (const Cost cost : {Cost::peak, Cost::leaked, Cost::calls}) {
    const std::vector<Charge> charged = charges(profile, cost);
    Ranking ranking;
    ranking.add(ledger, finder, charged);
    List list{cost, {}, ranking.size(), ranking.total()};
    for (Site& site : ranking.top(max_sites)) {
      if (list.entries.empty() || percent(site.value, list.total) >= 1) list.entries.push_back({std::move(site), {}});
    }
    if (list.entries.empty()) continue;
    find_named_callers(list, ledger, finder, charged);
    lists_.push_back(std::move(list));
  }
}

void OverviewSites::find_named_callers(List& list, const Ledger& ledger, SiteFinder& finder,
                                       std::span<const Charge> charges) {
  if (std::ranges::all_of(list.entries, [](const Entry& entry) { return entry.site.place.named; })) return;
  absl::flat_hash_map<uint64_t, Entry*> entry_at;  // By a site's address; null if it is named or not listed.
  std::map<std::pair<Entry*, std::string_view>, uint64_t> through;
  for (const Charge& charge : charges) {
    FramePosition position = finder.site(charge.stack);
    if (!position) continue;
    const auto [known, added] = entry_at.try_emplace(position.address);
    for (Entry& entry : list.entries) {
      const Place& place = entry.site.place;
      if (added && !place.named && place.function == finder.frame(position).function) known->second = &entry;
    }
    Entry* const entry = known->second;
    if (entry == nullptr) continue;
    while (position && ledger.names.known_frames(position.address).empty()) position = finder.caller(position);
    if (!position) continue;
    const uint64_t value = through[{entry, finder.frame(position).function}] += charge.value;
    if (value <= entry->under_value) continue;
    if (entry->under.function != finder.frame(position).function) entry->under = place_at(ledger, position);
    entry->under_value = value;
  }
}

std::string OverviewSites::text(const Output& out, size_t room) const {
  std::vector<List> lists = lists_;
  size_t lines = 0;
  for (const List& list : lists) lines += 1 + list.entries.size();
  for (; lines > room && !lists.empty(); --lines) {
    const auto longest = std::max_element(lists.rbegin(), lists.rend(), [](const List& one, const List& other) {
      return one.entries.size() < other.entries.size();
    });
    if (longest->entries.size() <= 1) break;
    longest->entries.pop_back();
  }
  size_t width = 0;
  for (const List& list : lists) {
    for (const Entry& entry : list.entries) width = std::max(width, function_column(entry.site.place).size());
  }
  std::string text;
  for (const List& list : lists) {
    const std::string_view title = list.cost == Cost::leaked ? "leaks" : info(list.cost).name;
    text += list_heading(out, fmt::format("Top sites by {}", title), list.entries.size(), list.sites);
    for (const auto& [site, under, under_value] : list.entries) {
      std::string where = location_text(site.place);
      if (under_value != 0 && percent(under_value, site.value) >= least_percent_under) {
        const std::string part = fmt::format("{:.0f}% ", std::floor(percent(under_value, site.value)));
        where = fmt::format("{}under {}", under_value == site.value ? "" : part, function_column(under));
      }
      const std::string line = fmt::format("{:>11} {:>3.0f}%  {:<{}}  {}", format_cost(list.cost, site.value),
                                           percent(site.value, list.total), function_column(site.place), width, where);
      text.append(line, 0, line.find_last_not_of(' ') + 1) += '\n';
    }
  }
  return text;
}

void OverviewSites::write_jsonl(Output& out) const {
  for (const List& list : lists_) {
    for (const Entry& entry : list.entries) {
      Row row(out, Format::jsonl, "overview_site");
      add_place(row.word("cost", info(list.cost).name).number("value", entry.site.value), entry.site.place);
      if (entry.under_value != 0) row.text("under", entry.under.function).number("under_value", entry.under_value);
    }
  }
}

std::string OverviewSites::unnamed_module() const {
  for (const List& list : lists_) {
    for (const Entry& entry : list.entries) {
      const Place& place = entry.site.place;
      if (!place.named && !place.build_id.empty()) {
        return terminal_safe(std::filesystem::path(place.module).filename().string());
      }
    }
  }
  return {};
}

}  // namespace tinyprof::analyzer
