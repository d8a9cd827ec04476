// Heap and RSS over time, with the recording's marks.
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";
import type { Point, Timeline } from "./data";
import { element, onWidth, section } from "./dom";
import { bytes, count, duration, trimmed } from "./format";

const height = 220;
const font = "12px system-ui, sans-serif";
const powersOfTwo = Array.from({ length: 60 }, (_, power) => 2 ** power);

function themed(name: string): () => string {
  return () => getComputedStyle(document.documentElement).getPropertyValue(name);
}

/** The value that the series last had at each of the times, so that the legend always has both figures. */
function heldAt(times: number[], points: Point[]): (number | null)[] {
  let next = 0;
  let held: number | null = null;
  return times.map((time) => {
    for (let point = points[next]; point && point[0] <= time; point = points[++next]) held = point[1];
    return held;
  });
}

function drawMarks(plot: uPlot, marks: Timeline["marks"]): void {
  const { ctx, bbox } = plot;
  ctx.save();
  ctx.strokeStyle = ctx.fillStyle = themed("--muted")();
  ctx.lineWidth = devicePixelRatio;
  ctx.setLineDash([4, 4]);
  ctx.textAlign = "left";
  ctx.textBaseline = "top";
  let free = 0;
  for (const mark of marks) {
    const x = plot.valToPos(mark.time_ns, "x", true);
    if (x < bbox.left || x > bbox.left + bbox.width) continue;
    ctx.beginPath();
    ctx.moveTo(x, bbox.top);
    ctx.lineTo(x, bbox.top + bbox.height);
    ctx.stroke();
    const label = mark.name.slice(0, 32);
    const width = ctx.measureText(label).width;
    const left = Math.min(x + 4, bbox.left + bbox.width - width - 4);
    if (left < free) continue;
    ctx.fillText(label, left, bbox.top);
    free = left + width + 8;
  }
  ctx.restore();
}

function makePlot(timeline: Timeline, width: number, holder: HTMLElement): uPlot {
  const lines = [
    { label: "Heap", points: timeline.heap, stroke: themed("--heap"), fill: themed("--heap-fill") },
    { label: "RSS", points: timeline.rss, stroke: themed("--rss"), fill: undefined },
  ].filter((line) => line.points.length > 0);
  const times = [...new Set(lines.flatMap((line) => line.points.map(([time]) => time)))].sort((a, b) => a - b);
  const axis = {
    font,
    stroke: themed("--muted"),
    grid: { stroke: themed("--line"), width: 1 },
    ticks: { show: false },
  };
  const legend = (format: (value: number) => string) => (_: uPlot, value: number | null) =>
    value === null ? "–" : format(value);
  const position = timeline.by_events ? count : duration;
  const options: uPlot.Options = {
    width,
    height,
    scales: { x: { time: false }, y: { range: (_, _low, high) => [0, Math.max(high * 1.1, 1024)] } },
    axes: [
      {
        ...axis,
        size: 28,
        space: 90,
        values: (_, ticks) => ticks.map((tick) => (tick === 0 ? "0" : trimmed(position(tick)))),
      },
      { ...axis, size: 76, incrs: powersOfTwo, values: (_, ticks) => ticks.map(bytes).map(trimmed) },
    ],
    series: [
      { label: timeline.by_events ? "Event" : "Time", value: legend(position) },
      ...lines.map(({ label, stroke, fill }) => {
        return { label, stroke, fill, width: 1.5, points: { show: times.length === 1 }, value: legend(bytes) };
      }),
    ],
    cursor: { y: false },
    hooks: { draw: [(plot) => drawMarks(plot, timeline.marks)] },
  };
  return new uPlot(options, [times, ...lines.map((line) => heldAt(times, line.points))], holder);
}

export function timelineSection(timeline: Timeline): HTMLElement {
  if (timeline.heap.length + timeline.rss.length === 0) {
    return section("timeline", "Timeline", "This recording holds no times for this process.");
  }
  const holder = element("div");
  let plot: uPlot | undefined;
  onWidth(holder, (width) => {
    if (plot) plot.setSize({ width, height });
    else plot = makePlot(timeline, width, holder);
  });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot?.redraw(false, true));
  return section("timeline", "Timeline", "Drag to zoom in, double-click to zoom out.", holder);
}
