#include "analyzer/commands/overview_pools.h"

#include <map>

#include "analyzer/commands/overview_sites.h"
#include "analyzer/render/cells.h"
#include "shared/base/text.h"

namespace tinyprof::analyzer {
namespace {

constexpr size_t max_pools = 2;
constexpr size_t pool_name_width = 40;

std::vector<PoolSites::Finding> findings_in(Query query, const std::string& pool, const TreeProfiler& of_heap) {
  const Costs& heap = of_heap.figures().totals;
  query.recording = of_heap.analysis().request();  // So that `peak` stays the moment of the heap's.
  query.recording.replay.window.pool = pool;
  query.recording.is_repeated = true;
  std::map<Cost, Ranking> rankings;
  const auto charge = [&](const ImageProfile& image, std::span<const Cost> costs) {
    SiteFinder finder(image.ledger, image.profile, query.wrappers);
    for (const Cost cost : costs) rankings[cost].add(image.ledger, finder, charges(image.profile, cost));
  };
  const std::vector<Cost> costs{Cost::leaked, Cost::peak};
  TreeProfiler tree(query, {.costs = costs, .charger = charge});
  const Costs& totals = tree.finish().totals;
  std::vector<PoolSites::Finding> findings;
  for (const Cost cost : costs) {
    if (!holds_much(totals[cost], heap[cost])) continue;
    for (Site& site : rankings[cost].top(1)) findings.push_back({cost, totals[cost], std::move(site)});
  }
  return findings;
}

}  // namespace

std::vector<PoolSites> PoolSites::of(const Query& query, const TreeProfiler& heap, const PoolRefills& refills) {
  // In a ledger of another writer, the allocators' blocks are the heap already.
  if (!heap.primary().ledger.process || !heap.analysis().can_replay_again()) return {};
  const Costs& totals = heap.figures().totals;
  const std::optional<PoolRefills::Share> largest = refills.most_of(Cost::peak);
  std::vector<PoolSites> pools;
  for (const std::string& name : refills.large_pools(totals)) {
    std::vector<Finding> findings = findings_in(query, name, heap);
    if (findings.empty()) continue;
    std::string command = query.next.top_of_pool(findings.front().cost, name);
    pools.push_back({name, std::move(findings), largest && largest->pool == name, std::move(command)});
    if (pools.size() == max_pools) break;
  }
  return pools;
}

std::string PoolSites::text(const Output& out) const {
  const std::string title = fmt::format("Top sites in the pool \"{}\"", clipped(terminal_safe(name), pool_name_width));
  std::string lines = out.styled(Style::heading, title);
  if (took_most_of_heap) lines += "; the heap's sites below mostly just refilled it";
  lines += '\n';
  Table table = site_table();
  for (const auto& [cost, total, site] : findings) {
    std::vector<std::string> cells = site_cells(cost, site, total);
    cells.emplace_back(cost == Cost::leaked ? "live at the end" : "at the pool's peak");
    table.add(std::move(cells));
  }
  for (const std::string& line : table.lines()) lines += line + '\n';
  return lines;
}

void PoolSites::write_jsonl(Output& out) const {
  for (const auto& [cost, total, site] : findings) {
    Row row(out, "overview_pool_site");
    row.text("pool", name).word("cost", info(cost).name).number("total", total).number("value", site.value);
    add_place(row, site.place);
  }
}

}  // namespace tinyprof::analyzer
