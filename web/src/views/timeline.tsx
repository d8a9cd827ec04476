// The timeline, on which a moment or a range is selected with the pointer, the keyboard, a mark or a typed time.
import type { JSX } from "preact";
import { useMemo, useRef, useState } from "preact/hooks";
import type { Chart, Mark, View } from "../data";
import { duration } from "../format";
import { layersOf } from "../model/layers";
import { countUpTo, highestMoment, nearestMoment, parseSpan, spanText, type Selection } from "../model/measures";
import type { Stacks } from "../model/stacks";
import { Legend } from "./legend";
import { Section, useShared, useWidth } from "./parts";
import { margins, Plot, plotHeight, Scale } from "./plot";
import { Controls, Marks, type Select } from "./time_controls";

type Span = [first: number, last: number];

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

interface Props {
  view: View;
  stacks: Stacks;
  signs: number[];
  selection?: Selection;
}

function Drawn({ view, stacks, signs, selection }: Props): JSX.Element {
  const { choices, choose } = useShared();
  const { chart } = view;
  const times = chart.moments.times_ns;
  const [holder, width] = useWidth();
  const [pointer, setPointer] = useState<{ x: number; pressedAt?: number }>();
  const movesStart = useRef(false); // Which end of a range the keys move.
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
      const ends = [selection?.from ?? start, selection?.to ?? start];
      const [from, to] = movesStart.current ? ends.reverse() : ends;
      const aimed = nearestMoment(
        chart,
        Math.min(Math.max(times[to] + (direction * (last - first)) / 100, first), last),
      );
      const moved = aimed !== to ? aimed : Math.min(Math.max(to + Math.sign(direction), 0), times.length - 1);
      movesStart.current = event.shiftKey && moved < from;
      select(event.shiftKey ? from : moved, moved, true);
    } else if (event.key === "+" || event.key === "=" || event.key === "-") zoom(event.key === "-" ? 2 : 0.5);
    else if (event.key === "Escape") choose({ time: "" });
    else return;
    event.preventDefault();
  };

  const pointed =
    pointer && times.length > 0 && scale.time(pointer.x) >= times[0] ? momentAt(chart, scale, pointer.x) : -1;
  const moment = pointer ? pointed : times.length === 0 ? -1 : highestMoment(chart.moments.bytes, selection ?? shown);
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
      <Legend view={view} layers={layers} shown={shown} time={time} moment={moment} />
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
