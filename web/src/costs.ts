// The flame graph and the table of sites, which share one choice of cost and one search.
import type { Detail } from "./data";
import { button, element, section } from "./dom";
import { FlameGraph } from "./flame";
import { SiteTable } from "./sites";

export function costSections({ costs, sites, strings }: Detail): HTMLElement[] {
  if (costs.length === 0) return [];
  const flame = new FlameGraph(strings);
  const table = new SiteTable(sites, costs, strings);

  const tabs: HTMLButtonElement[] = costs.map((cost, chosen) => {
    const tab = button(cost.total === 0 ? "unused" : "", cost.key, () => {
      tabs.forEach((other) => (other.ariaPressed = String(other === tab)));
      flame.show(cost);
      table.sortBy(chosen);
    });
    tab.title = cost.meaning;
    return tab;
  });
  (tabs.find((_, index) => costs[index]?.total) ?? tabs[0])?.click();

  const search = element("input");
  search.type = "search";
  search.placeholder = search.ariaLabel = "Search functions";
  search.addEventListener("input", () => {
    flame.search(search.value);
    table.search(search.value);
  });

  const controls = element("div", "controls", element("div", "tabs", ...tabs), search, flame.reset);
  return [
    section("flame", "Flame graph", "Callers are above callees. Click a frame to zoom in.", controls, flame.view),
    section("sites", "Call sites", "Click a heading to sort, or a site for its heaviest stack.", table.view),
  ];
}
