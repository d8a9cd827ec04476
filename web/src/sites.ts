// The table of call sites, sorted by any column.
import type { Cost, Site } from "./data";
import { button, clipped, element } from "./dom";
import { matches } from "./flame";
import { amount, count } from "./format";

const byName = -1;
const firstRows = 15;

export class SiteTable {
  readonly view = element("div", "scroll");
  private readonly used: boolean[];
  private column = 0;
  private reversed = false;
  private term = "";
  private limit = firstRows;

  constructor(
    private readonly sites: Site[],
    private readonly costs: Cost[],
    private readonly strings: string[],
  ) {
    // The total of net counts only what grew.
    this.used = costs.map((cost, column) => cost.total !== 0 || sites.some((site) => site.values[column]));
  }

  sortBy(column: number, reversed = false): void {
    this.column = column;
    this.reversed = reversed;
    this.draw();
  }

  search(term: string): void {
    this.term = term;
    this.draw();
  }

  private text(index: number): string {
    return this.strings[index] ?? "";
  }

  private compare(a: Site, b: Site): number {
    if (this.column === byName) return this.text(a.function).localeCompare(this.text(b.function));
    const differences = a.values.map((value, column) => (b.values[column] ?? 0) - value);
    return [differences[this.column], ...differences].find(Boolean) ?? 0;
  }

  private heading(label: string, column: number): HTMLElement {
    const sort = button("", label, () => this.sortBy(column, column === this.column && !this.reversed));
    const cell = element("th", column === byName ? "" : "number", sort);
    if (column === this.column) cell.ariaSort = (column === byName) === this.reversed ? "descending" : "ascending";
    return cell;
  }

  private place(name: number, location: number): HTMLElement {
    return element("span", "place", clipped("code", this.text(name)), clipped("hint", this.text(location)));
  }

  private row(site: Site): HTMLElement {
    const callers = site.callers.map(([name, location]) => element("li", "", this.place(name, location)));
    const summary = element("summary", "", this.place(site.function, site.location));
    const row = element(
      "tr",
      "",
      element("td", "wide", element("details", "", summary, element("ol", "", ...callers))),
    );
    this.costs.forEach((cost, column) => {
      if (!this.used[column]) return;
      const value = site.values[column] ?? 0;
      const cell = element("td", "number", value === 0 ? element("span", "hint", "–") : amount(value, cost));
      if (column === this.column && value > 0)
        cell.style.setProperty("--share", `${String((100 * value) / cost.total)}%`);
      row.append(cell);
    });
    return row;
  }

  private draw(): void {
    const found = this.sites
      .filter((site) => matches(`${this.text(site.function)} ${this.text(site.location)}`, this.term))
      .sort((a, b) => (this.reversed ? this.compare(b, a) : this.compare(a, b)));
    const headings = this.costs.flatMap((cost, column) => (this.used[column] ? [this.heading(cost.key, column)] : []));
    const head = element("thead", "", element("tr", "", this.heading("site", byName), ...headings));
    const body = element("tbody", "", ...found.slice(0, this.limit).map((site) => this.row(site)));
    this.view.replaceChildren(element("table", "", head, body));
    if (found.length === 0) this.view.append(element("p", "empty", "No site matches."));
    if (found.length <= this.limit) return;
    const more = button("more", `Show more (${count(found.length - this.limit)} left)`, () => {
      this.limit *= 4;
      this.draw();
    });
    this.view.append(more);
  }
}
