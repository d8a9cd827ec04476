// What selects a time other than the plot itself: buttons, typed times and marks.
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Chart, Mark } from "../data";
import { duration, parseTime } from "../format";
import { highestMoment, nearestMoment, type Selection } from "../model/measures";
import { Button, useShared } from "./parts";
import { margins, type Scale } from "./plot";

/** Of two moments, in either order. */
export type Select = (from: number, to: number, oneOfMany?: boolean) => void;

export function Marks({
  marks,
  scale,
  pick,
}: {
  marks: Mark[];
  scale: Scale;
  pick: (mark: Mark, extend: boolean) => void;
}): JSX.Element {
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

export function Controls(props: {
  chart: Chart;
  selection?: Selection;
  select: Select;
  zoom: (factor?: number) => void;
}): JSX.Element {
  const { choices, choose } = useShared();
  const { chart, selection, select, zoom } = props;
  const times = chart.moments.times_ns;
  const isRange = selection && selection.from !== selection.to;
  const typed = (time: number | undefined, other?: number): void => {
    const [first, last] = [time === undefined ? other : nearestMoment(chart, time), other];
    if (first === undefined) choose({ time: "" });
    else select(first, last ?? first);
  };
  const peak = (): number =>
    highestMoment(chart.moments.bytes, isRange ? selection : { from: 0, to: times.length - 1 });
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
          {chart.marks.length > 2 && (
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
