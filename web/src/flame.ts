// The flame graph of one cost, callers above callees, with zoom and search.
import flamegraph, { type Cell, type Chart } from "d3-flame-graph";
import { select } from "d3-selection";
import type { Cost } from "./data";
import { button, element, onWidth } from "./dom";
import { amount, forms, share } from "./format";

interface Frame {
  name: string;
  whole: string;
  value: number;
  children: Frame[];
}

const mergedName = "(smaller frames)";

function treeOf(cost: Cost, strings: string[]): Frame {
  const root: Frame = { name: "all", whole: "all", value: cost.total, children: [] };
  const frames = [root];
  for (let at = 0; at < cost.frames.length; at += 3) {
    const [caller = 0, name = 0, value = 0] = cost.frames.slice(at, at + 3);
    const [short, whole] = forms(strings[name] ?? "");
    const frame = { name: short, whole, value, children: [] };
    frames[caller]?.children.push(frame);
    frames.push(frame);
  }
  return root;
}

export function matches(name: string, term: string): boolean {
  return name.toLowerCase().includes(term.toLowerCase());
}

function isMatch(frame: Frame, term: string): boolean {
  return matches(frame.name, term) || matches(frame.whole, term);
}

/** What lies under matching frames, with a recursive function counted once. */
function matchedValue(frames: Frame[], term: string): number {
  return frames.reduce((sum, at) => sum + (isMatch(at, term) ? at.value : matchedValue(at.children, term)), 0);
}

function colorOf({ data, depth, highlight }: Cell<Frame>): string {
  if (highlight) return "var(--match)";
  if (depth === 0 || data.name === mergedName) return "var(--frame-plain)";
  let hash = 0;
  for (let at = 0; at < data.name.length; at++) hash = (hash * 31 + data.name.charCodeAt(at)) % 9973;
  return `hsl(${String(8 + (hash % 40))} var(--frame-tone))`;
}

export class FlameGraph {
  readonly reset = button("", "Reset zoom", () => this.chart?.resetZoom());
  private readonly canvas = element("div", "flame");
  private readonly status = element("p", "status clipped");
  readonly view = element("div", "", this.status, this.canvas);
  private chart?: Chart<Frame>;
  private cost?: Cost;
  private tree?: Frame;
  private term = "";
  private summary = "";
  private width = 0;

  constructor(private readonly strings: string[]) {
    onWidth(this.canvas, (width) => {
      this.width = width;
      this.draw();
    });
  }

  show(cost: Cost): void {
    this.cost = cost;
    this.draw();
  }

  search(term: string): void {
    this.term = term;
    this.chart?.search(term);
    this.summarize();
  }

  private summarize(): void {
    const { cost, tree, term } = this;
    if (!cost || !tree) return;
    this.summary = `${amount(cost.total, cost)} in all: ${cost.meaning}.`;
    if (term) {
      const found = matchedValue(tree.children, term);
      const figure = `${amount(found, cost)} (${share(found, cost.total)})`;
      this.summary += ` Under matching frames: ${cost.merged > 0 ? "at least " : ""}${figure}.`;
    } else if (cost.merged > 0) {
      this.summary += ` ${share(cost.merged, cost.total)} of it ends in frames too small to keep, shown in grey.`;
    }
    this.status.textContent = this.summary;
  }

  private draw(): void {
    const { cost } = this;
    if (!cost || this.width === 0) return;
    this.tree = treeOf(cost, this.strings);
    this.summarize();
    this.reset.disabled = true;
    this.chart = undefined;
    if (cost.total === 0) {
      this.canvas.replaceChildren(element("p", "empty", "No stack has this cost."));
      return;
    }
    this.chart = flamegraph<Frame>()
      .width(this.width)
      .cellHeight(19)
      .minFrameSize(3)
      .inverted(true)
      .resetHeightOnZoom(true)
      .transitionDuration(0)
      .setColorMapper(colorOf)
      .setSearchMatch((cell, term) => term !== "" && cell.depth > 0 && isMatch(cell.data, term))
      .setLabelHandler(({ data }) => `${amount(data.value, cost)} (${share(data.value, cost.total)})  ${data.whole}`)
      .setDetailsHandler((label) => (this.status.textContent = label ?? this.summary))
      .onClick((cell) => (this.reset.disabled = cell.depth === 0));
    const holder = element("div");
    this.canvas.replaceChildren(holder);
    select(holder).datum(this.tree).call(this.chart);
    if (this.term) this.search(this.term);
  }
}
