// The timeline's picture: its axes, the heap in layers, and RSS.
import type { JSX } from "preact";
import type { Chart, Series } from "../data";
import { count, duration, roundBytes } from "../format";
import type { Layer } from "../model/layers";
import { countUpTo } from "../model/measures";

export const plotHeight = 190;
export const margins = { left: 64, right: 8, top: 6, bottom: 22 };

/** Between times and pixels from the plot's left edge. */
export class Scale {
  constructor(
    readonly first: number,
    readonly last: number,
    readonly pixels: number,
  ) {}

  x(time: number): number {
    return ((time - this.first) / (this.last - this.first)) * this.pixels;
  }

  time(x: number): number {
    return Math.round(this.first + (Math.min(Math.max(x, 0), this.pixels) / this.pixels) * (this.last - this.first));
  }

  /** The point that is drawn in a column of pixels: its highest or, if it has none, the last before it. Else -1. */
  pointAt(series: Series, column: number): number {
    const from = countUpTo(series.times_ns, column === 0 ? this.first - 1 : this.time(column));
    const end = countUpTo(series.times_ns, this.time(column + 1));
    // A line ends with its last point, even where that shares its column with a higher one.
    if (from === series.times_ns.length && this.time(column - 1) > series.times_ns[from - 1]) return -1;
    let highest = end - 1;
    for (let point = end - 2; point >= from; point--) if (series.bytes[point] > series.bytes[highest]) highest = point;
    return highest;
  }
}

function timeTicks({ first, last, pixels }: Scale, byEvents: boolean): [time: number, label: string][] {
  const least = Math.max(((last - first) * (last > 6e10 ? 110 : pixels < 500 ? 56 : 80)) / pixels, 1);
  const unit = byEvents ? 1 : ([36e11, 6e10].find((each) => least > each / 2) ?? 1);
  const steps = unit > 1 ? [1, 2, 5, 10, 30] : least > 1e10 && !byEvents ? [3e10] : [];
  const power = 10 ** Math.floor(Math.log10(least / unit));
  const step = unit * ([...steps, power, 2 * power, 5 * power].find((each) => each * unit >= least) ?? 10 * power);
  const ticks: [number, string][] = [];
  for (let time = Math.ceil(first / step) * step; time <= last; time += step) {
    ticks.push([time, byEvents ? count(time) : duration(time, step)]);
  }
  return ticks;
}

export function Plot(props: { chart: Chart; layers: Layer[]; scale: Scale; showsRss: boolean }): JSX.Element {
  const { chart, layers, scale, showsRss } = props;
  const columns = Array.from({ length: Math.ceil(scale.pixels) }, (_, column) => column);
  const levels = (series: Series): number[] => columns.map((x) => series.bytes[scale.pointAt(series, x)] ?? NaN);
  const [heap, rss] = [levels(chart.heap), showsRss ? levels(chart.rss) : []];
  const highest = Math.max(1024, ...[...heap, ...rss].filter((level) => level > 0));
  const step = 2 ** Math.ceil(Math.log2(highest / 5));
  const y = (level: number): number => Math.round(10 * plotHeight * (1 - level / (highest * 1.04))) / 10;

  const outline = (line: number[]): string =>
    line
      .map((level, x) => {
        if (Number.isNaN(level)) return "";
        if (x === 0 || Number.isNaN(line[x - 1])) return `M${String(x)},${String(y(level))}h1`;
        return level === line[x - 1] ? "h1" : `V${String(y(level))}h1`;
      })
      .join("");
  const area = (line: number[]): string =>
    `M0,${String(plotHeight)}L${outline(line.map((level) => level || 0)).slice(1)}V${String(plotHeight)}Z`;
  const moments = columns.map((x) => scale.pointAt(chart.moments, x));
  let top = columns.map(() => 0);
  const stacked = layers.map((layer, index) => {
    top = top.map((level, x) => level + (layer.bytes[moments[x]] ?? 0));
    return <path class="layer" style={layerColor(layer, index)} d={area(top)} />;
  });
  const lastRss = showsRss ? chart.rss.times_ns.length - 1 : -1;

  return (
    <g transform={`translate(${String(margins.left)} ${String(margins.top)})`}>
      {Array.from({ length: Math.floor((highest * 1.04) / step) + 1 }, (_, index) => (
        <g class="tick size" transform={`translate(0 ${String(y(index * step))})`}>
          <line x2={scale.pixels} />
          <text x={-6} dy="0.32em">
            {roundBytes(index * step)}
          </text>
        </g>
      ))}
      {timeTicks(scale, chart.by_events).map(([time, label]) => (
        <g class="tick time" transform={`translate(${String(scale.x(time))} ${String(plotHeight)})`}>
          <line y2={4} />
          <text y={17} text-anchor={scale.pixels - scale.x(time) < 4 * label.length ? "end" : "middle"}>
            {label}
          </text>
        </g>
      ))}
      <path class="heap-area" d={area(heap)} />
      {stacked.reverse()}
      <path class="heap-line" d={outline(heap)} />
      <path class="rss-line" d={outline(rss)} />
      {lastRss >= 0 && chart.rss.times_ns[lastRss] <= scale.last && chart.rss.times_ns[lastRss] >= scale.first && (
        <circle class="rss-end" cx={scale.x(chart.rss.times_ns[lastRss])} cy={y(chart.rss.bytes[lastRss])} r={2.5} />
      )}
    </g>
  );
}

export function layerColor(layer: Layer, index: number): string {
  return `--color: var(${layer.frame === undefined ? "--part-other" : `--part-${String(index)}`})`;
}
