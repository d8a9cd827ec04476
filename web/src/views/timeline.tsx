// The timeline, on which a moment or a range is selected with the pointer, the keyboard, a mark or a typed time.
import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { Chart, Mark, Series, View } from "../data";
import { bytes, count, duration, parseTime } from "../format";
import { layersOf, type Layer } from "../model/layers";
import { countUpTo, highestMoment, nearestMoment, parseSpan, spanText, type Selection } from "../model/measures";
import type { Stacks } from "../model/stacks";
import { Button, Section, SiteLink, useShared, useWidth } from "./parts";
import { layerColor, margins, Plot, plotHeight, Scale } from "./plot";

type Span = [first: number, last: number];
type Select = (from: number, to: number, oneOfMany?: boolean) => void;

const leastWindowNs = 10_000;

function wholeSpan({ heap, rss }: Chart): Span {
  const ends = [heap, rss].flatMap(({ times_ns: times }) => [...times.slice(0, 1), ...times.slice(-1)]);
  return [Math.min(...ends), Math.max(...ends, ends[0] + 1)];
}

function within([first, last]: Span, whole: Span): Span {
  const common: Span = [Math.max(first, whole[0]), Math.min(last, whole[1])];
  return common[0] < common[1] ? common : whole;
}

/** The moment that is drawn at `x`. A round time is easier to speak of, so a peak must stand out to be chosen. */
function momentAt(chart: Chart, scale: Scale, x: number): number {
  const near = nearestMoment(chart, scale.time(x));
  const drawn = [0, -1, 1].map((offset) => scale.pointAt(chart.moments, Math.floor(x) + offset));
  const heights = chart.moments.bytes;
  return drawn.reduce((best, moment) => (heights[moment] > 1.05 * heights[best] ? moment : best), near);
}

function Marks({ marks, scale, pick }: { marks: Mark[]; scale: Scale; pick: (mark: Mark, extend: boolean) => void }) {
  const free = [-Infinity, -Infinity]; // In each of two rows, where there is room from.
  const placed = marks.flatMap((mark) => {
    const width = 18 + 7 * Math.min(mark.name.length, 16);
    const left = Math.min(scale.x(mark.time_ns), scale.pixels - width);
    const row = free.findIndex((from) => from <= left);
    if (mark.time_ns < scale.first || mark.time_ns > scale.last || row < 0) return [];
    free[row] = left + width + 2;
    return [{ mark, style: { left: margins.left + left, top: 24 * row, maxWidth: width } }];
  });
  return (
    <div class="marks" style={{ height: 24 * free.filter((from) => from > -Infinity).length }}>
      {placed.map(({ mark, style }) => (
        <button
          key={marks.indexOf(mark)}
          style={style}
          title={mark.name}
          onClick={(event) => pick(mark, event.shiftKey)}
        >
          {mark.name}
        </button>
      ))}
    </div>
  );
}

function TimeField({ label, time, set }: { label: string; time?: number; set: (time?: number) => void }): JSX.Element {
  const [typed, setTyped] = useState<string>();
  const commit = (text: string): void => {
    if (text.trim() !== "" && parseTime(text) === undefined) return;
    setTyped(undefined);
    set(parseTime(text));
  };
  return (
    <label>
      {label}{" "}
      <input
        class="time"
        placeholder="a time"
        title="A time such as 250ms or 1m30s"
        value={typed ?? (time === undefined ? "" : duration(time, 1e3))}
        aria-invalid={typed !== undefined && typed.trim() !== "" && parseTime(typed) === undefined}
        onInput={(event) => setTyped(event.currentTarget.value)}
        onChange={(event) => commit(event.currentTarget.value)}
      />
    </label>
  );
}

/** The figures are those at the pointer, or else at the highest point of what is selected or shown. */
function Legend(props: { view: View; layers: Layer[]; time: number; moment: number }): JSX.Element {
  const { chart, costs } = props.view;
  const about = costs.some((cost) => cost.estimated) ? "≈ " : "";
  const at = (series: Series): number | undefined => series.bytes[countUpTo(series.times_ns, props.time) - 1];
  const [heap, rss] = [chart.moments.bytes[props.moment] ?? at(chart.heap), at(chart.rss)];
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
          {layer.frame === undefined ? <span>Other sites</span> : <SiteLink frame={layer.frame} />}
          <span class="number">{props.moment < 0 ? "–" : about + bytes(layer.bytes[props.moment])}</span>
        </li>
      ))}
    </ul>
  );
}

interface Props {
  view: View;
  stacks: Stacks;
  signs: number[];
  selection?: Selection;
}

function Controls(props: { chart: Chart; selection?: Selection; select: Select; zoom: (factor?: number) => void }) {
  const { choices, choose } = useShared();
  const { chart, selection, select, zoom } = props;
  const times = chart.moments.times_ns;
  const isRange = selection && selection.from !== selection.to;
  const typed = (time: number | undefined, other?: number): void => {
    const [first, last] = [time === undefined ? other : nearestMoment(chart, time), other];
    if (first === undefined) choose({ time: "" });
    else select(first, last ?? first);
  };
  const peak = (): number => highestMoment(chart, isRange ? selection : { from: 0, to: times.length - 1 });
  return (
    <div class="controls">
      {times.length > 0 && (
        <>
          <Button pressed={!selection} onClick={() => choose({ time: "" })}>
            Whole run
          </Button>
          <Button onClick={() => select(peak(), peak())}>Go to peak</Button>
          <span class="group">
            <TimeField
              label={isRange ? "From" : "At"}
              time={selection && times[selection.from]}
              set={(time) => typed(time, isRange ? selection.to : undefined)}
            />
            <TimeField
              label="to"
              time={isRange ? times[selection.to] : undefined}
              set={(time) => typed(time, selection?.from)}
            />
          </span>
          {chart.marks.length > 4 && (
            <select aria-label="Mark" onChange={(event) => typed(parseTime(event.currentTarget.value))}>
              <option value="">Mark…</option>
              {chart.marks.map((mark) => (
                <option
                  value={`${String(mark.time_ns)}ns`}
                  selected={selection && mark.time_ns === times[selection.to]}
                >
                  {mark.name} ({duration(mark.time_ns)})
                </option>
              ))}
            </select>
          )}
        </>
      )}
      <span class="group last">
        {chart.rss.bytes.length > 0 && chart.heap.bytes.length > 0 && (
          <Button
            pressed={choices.rss !== "hide"}
            onClick={() => choose({ rss: choices.rss === "hide" ? "" : "hide" })}
          >
            RSS
          </Button>
        )}
        <Button onClick={() => zoom(isRange ? undefined : 0.25)}>{isRange ? "Zoom to range" : "Zoom in"}</Button>
        <Button idle={!choices.window} onClick={() => choose({ window: "" })}>
          Zoom out
        </Button>
      </span>
    </div>
  );
}

function Drawn({ view, stacks, signs, selection }: Props): JSX.Element {
  const { choices, choose } = useShared();
  const { chart } = view;
  const times = chart.moments.times_ns;
  const [holder, width] = useWidth();
  const [pointer, setPointer] = useState<{ x: number; pressedAt?: number }>();
  const whole = wholeSpan(chart);
  const [first, last] = within(parseSpan(choices.window) ?? whole, whole);
  const pixels = Math.max(width - margins.left - margins.right, 1);
  const scale = useMemo(() => new Scale(first, last, pixels), [first, last, pixels]);
  const [from, to] = [first, last].map((time) => Math.max(countUpTo(times, time) - 1, 0));
  const shown = { from, to };
  const layers = useMemo(
    () => (times.length === 0 ? [] : layersOf(chart, stacks, signs, shown)),
    [chart, signs, from, to],
  );
  const showsRss = choices.rss !== "hide" || chart.heap.bytes.length === 0;
  const plot = useMemo(() => <Plot {...{ chart, layers, scale, showsRss }} />, [chart, layers, scale, showsRss]);

  const select: Select = (from, to, oneOfMany) =>
    choose({ time: spanText(times[Math.min(from, to)], times[Math.max(from, to)]) }, oneOfMany);
  const show = (span: Span): void => {
    const part = within(span, whole);
    choose({ window: part[1] - part[0] >= whole[1] - whole[0] ? "" : spanText(...part) });
  };
  /** By a factor or, with none, so that the selected range fills most of the plot. */
  const zoom = (factor?: number): void => {
    const [from, to] = selection ? [times[selection.from], times[selection.to]] : [first, last];
    const half = Math.max(factor ? factor * (last - first) : 1.1 * (to - from), leastWindowNs) / 2;
    show([(from + to) / 2 - half, (from + to) / 2 + half]);
  };

  const xOf = (event: JSX.TargetedPointerEvent<Element>): number =>
    Math.min(Math.max(event.clientX - event.currentTarget.getBoundingClientRect().left - margins.left, 0), pixels - 1);
  const isDrag = (x: number): boolean => Math.abs(x - (pointer?.pressedAt ?? x)) > 3;
  const release = (event: JSX.TargetedPointerEvent<Element>): void => {
    const [x, start] = [xOf(event), pointer?.pressedAt];
    setPointer(undefined);
    if (start === undefined) return;
    const ends = [start, x].sort((a, b) => a - b).map((end) => scale.time(end < pixels - 1 ? end : pixels)) as Span;
    if (times.length === 0 || ends[1] < times[0]) {
      if (isDrag(x)) show(ends);
    } else if (isDrag(x)) {
      select(nearestMoment(chart, ends[0]), nearestMoment(chart, ends[1]));
    } else {
      const moment = momentAt(chart, scale, x);
      select(event.shiftKey && selection ? selection.from : moment, moment);
    }
  };
  const press = (event: KeyboardEvent): void => {
    const direction = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -1e6, End: 1e6 }[event.key];
    if (event.ctrlKey || event.altKey || event.metaKey) return;
    if (direction && times.length > 0) {
      const start = nearestMoment(chart, first);
      const { from, to } = selection ?? { from: start, to: start };
      const aimed = nearestMoment(
        chart,
        Math.min(Math.max(times[to] + (direction * (last - first)) / 100, first), last),
      );
      const moved = aimed !== to ? aimed : Math.min(Math.max(to + Math.sign(direction), 0), times.length - 1);
      select(event.shiftKey ? from : moved, moved, true);
    } else if (event.key === "+" || event.key === "=" || event.key === "-") zoom(event.key === "-" ? 2 : 0.5);
    else if (event.key === "Escape") choose({ time: "" });
    else return;
    event.preventDefault();
  };

  const pointed =
    pointer && times.length > 0 && scale.time(pointer.x) >= times[0] ? momentAt(chart, scale, pointer.x) : -1;
  const moment = pointer ? pointed : times.length === 0 ? -1 : highestMoment(chart, selection ?? shown);
  const time = moment >= 0 ? times[moment] : pointer ? scale.time(pointer.x) : last;
  const band = (from: number, to: number, kind: string): JSX.Element | false => {
    const [left, right] = [Math.max(Math.min(from, to), 0), Math.min(Math.max(from, to), pixels)];
    const box = { x: margins.left + left, y: margins.top, width: Math.max(right - left, 0.5), height: plotHeight };
    return left <= right && <rect class={kind} {...box} />;
  };
  const pickMark = (mark: Mark, extend: boolean): void => {
    const at = nearestMoment(chart, mark.time_ns);
    if (times.length > 0 && mark.time_ns >= times[0]) select(extend && selection ? selection.from : at, at);
  };
  return (
    <div ref={holder}>
      <Controls chart={chart} selection={selection} select={select} zoom={zoom} />
      <Marks marks={chart.marks} scale={scale} pick={pickMark} />
      <svg
        class="plot"
        height={plotHeight + margins.top + margins.bottom}
        tabindex={0}
        role="application"
        aria-label="Memory over time. The arrow keys move the moment, and with Shift select a range. Plus and minus zoom."
        onPointerDown={(event) => {
          if (event.button !== 0) return;
          event.currentTarget.setPointerCapture(event.pointerId);
          setPointer({ x: xOf(event), pressedAt: xOf(event) });
        }}
        onPointerMove={(event) => setPointer({ ...pointer, x: xOf(event) })}
        onPointerUp={release}
        onPointerLeave={() => setPointer(undefined)}
        onKeyDown={press}
      >
        {width > 0 && plot}
        {chart.marks
          .filter((mark) => mark.time_ns >= first && mark.time_ns <= last)
          .map((mark) => margins.left + scale.x(mark.time_ns))
          .map((x) => (
            <line class="mark" x1={x} x2={x} y2={margins.top + plotHeight} />
          ))}
        {selection && band(scale.x(times[selection.from]), scale.x(times[selection.to]), "selected")}
        {pointer && band(pointer.pressedAt ?? pointer.x, pointer.x, "pointed")}
      </svg>
      <Legend view={view} layers={layers} time={time} moment={moment} />
    </div>
  );
}

export function Timeline(props: Props): JSX.Element {
  const { page, choices } = useShared();
  const { heap, rss, moments, starts_empty } = props.view.chart;
  if (heap.bytes.length + rss.bytes.length === 0) {
    const why = page.recordings > 1 ? "Each recording has its own clock: choose a process." : "There are no times.";
    return <Section id="timeline" title="Timeline" hint={why} />;
  }
  let hint = "Click a moment or a mark, or drag a range. The graph and the table follow.";
  if (heap.bytes.length === 0) hint = "Drag to zoom in.";
  else if (moments.bytes.length === 0)
    hint = "Drag to zoom in. To select a time takes a file that has the events and their times.";
  else if (choices.time && !props.selection) hint = "The selected time is outside this one's, so all of it is shown.";
  else if (!starts_empty) hint += ` The events before ${duration(moments.times_ns[0])} were dropped.`;
  return (
    <Section id="timeline" title="Timeline" hint={hint}>
      <Drawn {...props} />
    </Section>
  );
}
