// The timeline's legend. A site leads to the moment at which it is largest.
import type { JSX } from "preact";
import type { Choices } from "../address";
import type { Series, View } from "../data";
import { bytes, count, duration, exactTime } from "../format";
import type { Layer } from "../model/layers";
import { countUpTo, highestMoment, type Selection } from "../model/measures";
import { SiteLink } from "./parts";
import { layerColor } from "./plot";

/** The figures are those at the pointer, or else at the highest point of what is selected or shown. */
export function Legend(props: {
  view: View;
  layers: Layer[];
  shown: Selection;
  time: number;
  moment: number;
}): JSX.Element {
  const { chart, costs } = props.view;
  const about = costs.some((cost) => cost.estimated) ? "≈ " : "";
  const at = (series: Series): number | undefined => series.bytes[countUpTo(series.times_ns, props.time) - 1];
  const [heap, rss] = [chart.moments.bytes[props.moment] ?? at(chart.heap), at(chart.rss)];
  const largestOf = (layer: Layer) => (): Partial<Choices> => ({
    time: exactTime(chart.moments.times_ns[highestMoment(layer.bytes, props.shown)]),
  });
  return (
    <ul class="legend">
      <li class="when">{chart.by_events ? `At event ${count(props.time)}` : `At ${duration(props.time, 1e5)}`}</li>
      {chart.heap.bytes.length > 0 && (
        <li>
          <span class="swatch line" style="--color: var(--text)" /> Heap
          <span class="number">{heap === undefined ? "–" : about + bytes(heap)}</span>
        </li>
      )}
      {chart.rss.bytes.length > 0 && (
        <li>
          <span class="swatch line" style="--color: var(--rss)" /> RSS
          <span class="number">{rss ? bytes(rss) : "–"}</span>
        </li>
      )}
      {props.layers.map((layer, index) => (
        <li class="site" key={layer.frame}>
          <span class="swatch" style={layerColor(layer, index)} />
          {layer.frame === undefined ? (
            <span>Other sites</span>
          ) : (
            <SiteLink frame={layer.frame} where={largestOf(layer)} />
          )}
          <span class="number">{props.moment < 0 ? "–" : about + bytes(layer.bytes[props.moment])}</span>
        </li>
      ))}
    </ul>
  );
}
