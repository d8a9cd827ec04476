#include "analyzer/commands/overview_sites.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "analyzer/figures/unknowns.h"
#include "analyzer/render/cells.h"
#include "shared/base/table.h"
#include "shared/base/text.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

constexpr size_t max_sites = 3;
constexpr size_t function_width = 46;
constexpr double least_percent_under = 10;  // A caller with less would point the reader the wrong way.

std::string where(const Site& site) {
  if (site.callers.empty() || percent_of(site.callers.front().value, site.value) < least_percent_under) {
    return location_text(site.place);
  }
  const Site& under = site.callers.front();
  const std::string part = fmt::format("{:.0f}% ", std::floor(percent_of(under.value, site.value)));
  return fmt::format("{}under {}", under.value == site.value ? "" : part, function_cell(under.place, function_width));
}

std::string list_title(Cost cost) {
  if (cost == Cost::lost) return "Top leaks, each with all that is lost through it";
  if (cost == Cost::resident) return "Top sites by resident bytes of the mappings that they caused";
  return cost == Cost::leaked ? "Top sites live at the end" : fmt::format("Top sites by {}", info(cost).name);
}

}  // namespace

std::string list_heading(const Output& out, std::string_view title, size_t listed, size_t count) {
  const std::string part = listed < count ? fmt::format(" ({} of {})", listed, format_count(count)) : "";
  return fmt::format("{}{}\n", out.styled(Style::heading, title), part.empty() ? part : out.styled(Style::faint, part));
}

Table site_table() {
  return Table({{Table::Column::right, 11, 0},
                {Table::Column::right, 4, 1},
                {Table::Column::left},
                {Table::Column::left},
                {Table::Column::left}});
}

std::vector<std::string> site_cells(Cost cost, const Site& site, uint64_t total) {
  return {format_cost(cost, site.value), fmt::format("{:.0f}%", percent_of(site.value, total)),
          function_cell(site.place, function_width), where(site)};
}

OverviewSites::OverviewSites() {
  for (const Cost cost : {Cost::lost, Cost::peak, Cost::leaked, Cost::calls, Cost::resident}) lists_.push_back({cost});
}

void OverviewSites::add(const ImageProfile& image, SiteFinder& finder, std::span<const Cost> costs) {
  for (List& list : lists_) {
    if (std::ranges::count(costs, list.cost) == 0) continue;
    const std::vector<Charge> charged =
        list.cost == Cost::lost ? charges_to_heads(image.profile) : charges(image.profile, list.cost);
    list.ranking.add(image.ledger, finder, charged);
    list.cut_short += cut_short(image.ledger, charged);
    if (list.cost != Cost::peak) continue;
    missing_flags_.add(image.ledger, charged);
    peak_ = list.ranking.total();
  }
}

void OverviewSites::keep_only(std::optional<Cost> cost) {
  std::erase_if(lists_, [&](const List& list) { return list.cost != cost; });
}

void OverviewSites::rank() {
  for (List& list : lists_) {
    for (Site& site : list.ranking.top(max_sites, 1)) {
      if (list.sites.empty() || percent_of(site.value, list.ranking.total()) >= 1)
        list.sites.push_back(std::move(site));
    }
  }
  std::erase_if(lists_, [](const List& list) { return list.sites.empty(); });
}

std::string OverviewSites::text(const Output& out, size_t room) const {
  // Beside true leaks, what is merely live is not worth its room.
  const bool has_leaks = !lists_.empty() && lists_.front().cost == Cost::lost;
  std::vector<const List*> lists;
  for (const List& list : lists_) {
    if (!has_leaks || list.cost != Cost::leaked) lists.push_back(&list);
  }
  if (lists.size() > 2 && 2 * lists.size() > room) lists.pop_back();  // Each needs a heading and a site.
  std::vector<size_t> lengths;
  size_t lines = 0;
  for (const List* list : lists) lines += 1 + lengths.emplace_back(list->sites.size());
  for (; lines > room && !lengths.empty(); --lines) {
    size_t& longest = *std::max_element(lengths.rbegin(), lengths.rend());
    if (longest <= 1) break;
    --longest;
  }
  Table table = site_table();
  for (size_t index = 0; index < lists.size(); ++index) {
    const List& list = *lists[index];
    for (const Site& site : std::span(list.sites).first(lengths[index])) {
      table.add(site_cells(list.cost, site, list.ranking.total()));
    }
  }
  const std::vector<std::string> rows = table.lines();
  auto row = rows.begin();
  std::string text;
  for (size_t index = 0; index < lists.size(); ++index) {
    const List& list = *lists[index];
    const uint64_t total = list.ranking.total();
    const std::optional<std::string> notice = cut_short_notice(list.cost, list.cut_short, total);
    text += notice ? out.styled(Style::warning, *notice) + ":\n"
                   : list_heading(out, list_title(list.cost), lengths[index], list.ranking.size());
    for (size_t site = 0; site < lengths[index]; ++site) text += *row++ + '\n';
  }
  return text;
}

void OverviewSites::write_jsonl(Output& out) const {
  for (const List& list : lists_) {
    for (const Site& site : list.sites) {
      // A leak's value includes other sites' blocks, so it is not the cost `lost` of its site.
      Row row(out, list.cost == Cost::lost ? "overview_leak" : "overview_site");
      if (list.cost != Cost::lost) row.word("cost", info(list.cost).name);
      add_place(row.number("value", site.value), site.place);
      for (const Site& under : site.callers) row.text("under", under.place.function).number("under_value", under.value);
    }
    if (list.cut_short == 0) continue;
    Row(out, "overview_cut_short").word("cost", info(list.cost).name).number("value", list.cut_short);
  }
}

std::string OverviewSites::unnamed_module() const {
  for (const List& list : lists_) {
    for (const Site& site : list.sites) {
      if (!site.place.named && !site.place.build_id.empty()) {
        return terminal_safe(std::filesystem::path(site.place.module).filename().string());
      }
    }
  }
  return {};
}

}  // namespace tinyprof::analyzer
