// The process tree, with each image's lifetime and totals.
import type { Process } from "./data";
import { button, clipped, element, section } from "./dom";
import { bytes, count, duration } from "./format";

const firstRows = 50;
const deepestIndent = 12;

function lifetime(process: Process, runNs: number): HTMLElement {
  const bar = element("span");
  bar.style.marginLeft = `${String((100 * process.start_ns) / runNs)}%`;
  bar.style.width = `${String((100 * (process.end_ns - process.start_ns)) / runNs)}%`;
  return element("div", "lifetime", bar);
}

export function processSection(processes: Process[], shown: Process, choose: (process: Process) => void): HTMLElement {
  const runNs = processes.reduce((latest, process) => Math.max(latest, process.end_ns), 1);
  const row = (process: Process): HTMLElement => {
    const name = process.detail
      ? button("link clipped code", process.command, () => choose(process))
      : clipped("code", process.command);
    name.title = process.command;
    const command = element("td", "wide", name);
    command.style.paddingLeft = `${String(8 + 16 * Math.min(process.depth, deepestIndent))}px`;
    const figures = [
      duration(process.end_ns - process.start_ns),
      process.heap ? count(process.heap.calls) : "–",
      process.heap ? bytes(process.heap.peak) : "–",
      process.peak_rss === null ? "–" : bytes(process.peak_rss),
      process.ending,
    ].map((figure) => element("td", "number", figure));
    const pid = element("td", "number", String(process.pid));
    return element(
      "tr",
      process === shown ? "shown" : "",
      command,
      pid,
      element("td", "", lifetime(process, runNs)),
      ...figures,
    );
  };

  const headings = ["pid", "", "time", "calls", "peak heap", "peak RSS", "end"].map((name) =>
    element("th", "number", name),
  );
  const head = element("thead", "", element("tr", "", element("th", "", "command"), ...headings));
  const body = element("tbody", "", ...processes.slice(0, firstRows).map(row));
  const view = element("div", "scroll", element("table", "", head, body));
  if (processes.length > firstRows) {
    const more = button("more", `Show all ${count(processes.length)}`, () => {
      for (const process of processes.slice(firstRows)) body.append(row(process));
      more.remove();
    });
    view.append(more);
  }
  return section(
    "processes",
    "Processes",
    processes.length > 1 ? "Click a command in blue to show it above." : "",
    view,
  );
}
