// Lays out the page: the verdict, the totals, and then each view of one process.
import { causalSection } from "./causal";
import { costSections } from "./costs";
import type { Page, Process } from "./data";
import { clipped, element, list, section } from "./dom";
import { bytes, count, duration } from "./format";
import { processSection } from "./processes";
import { residentSection } from "./resident";
import { timelineSection } from "./timeline";
import "./page.css";

function verdict(page: Page): HTMLElement {
  const made = page.complete
    ? element("div", "verdict complete", element("strong", "", "Complete."), " The recording passes every check.")
    : element(
        "div",
        "verdict",
        element("strong", "", "Incomplete."),
        " The figures miss something:",
        list(page.reasons),
      );
  made.id = "verdict";
  if (page.ending) {
    made.classList.remove("complete");
    made.prepend(element("p", "", element("strong", "", page.ending)));
  }
  made.append(...page.remarks.map((remark) => element("p", "", remark)));
  return made;
}

function totals(process: Pick<Process, "heap" | "peak_rss">, timeNs = 0): HTMLElement {
  const figures: [string, string][] = [];
  if (process.heap) {
    const about = process.heap.sample_bytes > 0 ? "≈ " : "";
    figures.push(
      ["Lost", process.heap.lost === null ? "unknown" : bytes(process.heap.lost)],
      ["Peak heap", about + bytes(process.heap.peak)],
      ["Live at the end", about + bytes(process.heap.leaked)],
      ["Allocations", about + count(process.heap.calls)],
      ["Allocated", about + bytes(process.heap.bytes)],
    );
  }
  if (process.peak_rss !== null) figures.push(["Peak RSS", bytes(process.peak_rss)]);
  if (timeNs > 0) figures.push(["Time", duration(timeNs)]);
  const tiles = figures.map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value)));
  return element("dl", "totals", ...tiles);
}

function show(page: Page, process: Process, main: HTMLElement): void {
  main.replaceChildren();
  if (page.processes.length > 1) {
    const all =
      page.recordings > 1
        ? `All ${count(page.recordings)} recordings; peaks are sums of each one's own:`
        : "All processes; peaks are sums at one moment:";
    main.append(element("p", "which", element("span", "hint", all)));
    main.append(totals(page));
    const which = `Process ${String(process.pid)}, one of ${count(page.processes.length)} images:`;
    main.append(element("p", "which", element("span", "hint", which), clipped("code", process.command)));
  }
  main.append(totals(process, process.end_ns - process.start_ns));
  const { detail } = process;
  if (detail) {
    main.append(timelineSection(detail.timeline), ...costSections(detail), residentSection(detail.resident));
    if (process.heap) main.append(causalSection(detail.causal, detail.strings));
  }
  const choose = (chosen: Process): void => {
    show(page, chosen, main);
    scrollTo(0, 0);
  };
  const leftOut = [...(detail?.left_out ?? []), ...page.left_out];
  main.append(
    processSection(page.processes, process, choose),
    leftOut.length > 0
      ? section("left-out", "Left out", "", list(leftOut))
      : section("left-out", "Left out", "Nothing."),
  );
}

function start(page: Page): void {
  document.title = `${page.command} · tinyprof`;
  const main = element("main");
  const title = element("h1", "", element("span", "brand", "tinyprof"), clipped("code", page.command));
  document.body.append(
    element("header", "", title, verdict(page)),
    main,
    element("footer", "hint", `tinyprof ${page.version}`),
  );
  const first = page.processes[page.first];
  if (first) show(page, first, main);
}

start(JSON.parse(document.getElementById("recording")?.textContent ?? "") as Page);
