// What each stack costs in the whole run, at a moment or in a range, and the command that gives the same figures.
import type { Chart, View } from "../data";
import { duration, exactTime, parseTime, type Unit } from "../format";
import type { Stacks } from "./stacks";

/** Indexes into `Chart.moments`. They are equal for one moment. */
export interface Selection {
  from: number;
  to: number;
}

export interface Measure extends Unit {
  /** The name of the cost on the command line. */
  key: string;
  label: string;
  meaning: string;
  /** By row. */
  values: Float64Array;
  /** Their sum for each group. */
  totals: number[];
  /** The table has a column for it even if it is not the one chosen. */
  isCommon: boolean;
  command: string;
}

/** The number of the sorted times that are not after `time`. */
export function countUpTo(times: number[], time: number): number {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] <= time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** A peak within a round is chosen only by its very time. */
export function nearestMoment({ moments: { times_ns: times }, is_peak }: Chart, time: number): number {
  let before = Math.max(countUpTo(times, time) - 1, 0);
  if (times[before] === time) return before;
  let after = Math.min(before + 1, times.length - 1);
  while (is_peak[before]) before--;
  while (is_peak[after]) after++;
  return time - times[before] <= times[after] - time ? before : after;
}

export function highestMoment(bytes: ArrayLike<number>, { from, to }: Selection): number {
  let highest = from;
  for (let moment = from; moment <= to; moment++) {
    if (bytes[moment] > bytes[highest]) highest = moment;
  }
  return highest;
}

/** Of "1s..2s" or "1s", in order. */
export function parseSpan(text: string): [number, number] | undefined {
  const times = text.split("..").map(parseTime);
  const [first, last] = [times[0], times.at(-1)];
  return first === undefined || last === undefined ? undefined : [Math.min(first, last), Math.max(first, last)];
}

export function spanText(first: number, last: number): string {
  return first === last ? exactTime(first) : `${exactTime(first)}..${exactTime(last)}`;
}

/** None for the whole run, and for a time that lies outside the chart's moments. */
export function selectionOf(chart: Chart, text: string): Selection | undefined {
  const times = chart.moments.times_ns;
  const span = parseSpan(text);
  if (!span || times.length === 0 || span[1] < times[0] || span[0] > times[times.length - 1]) return undefined;
  return { from: nearestMoment(chart, span[0]), to: nearestMoment(chart, span[1]) };
}

export function momentText(chart: Chart, moment: number): string {
  const time = chart.moments.times_ns[moment];
  const mark = chart.marks.find((each) => each.time_ns === time);
  return mark ? `the mark “${mark.name}” (${duration(time, 1e5)})` : duration(time, 1e5);
}

/** The flag that makes a window start or end at the moment. None for a peak that no one event names. */
function boundAt(chart: Chart, moment: number, isStart: boolean): string | undefined {
  if (isStart && moment === 0 && chart.starts_empty) return "";
  const [time, seq] = [chart.moments.times_ns[moment], chart.seqs[moment]];
  const mark = chart.marks.find((each) => each.time_ns === time)?.argument;
  if (!mark && seq !== 0) return isStart ? ` --from-seq ${String(seq + 1)}` : ` --to-seq ${String(seq)}`;
  return chart.is_peak[moment] ? undefined : ` ${isStart ? "--since" : "--until"} ${mark || exactTime(time)}`;
}

function commandFor(chart: Chart, cost: string, from: number | undefined, to: number): string {
  const [start, end] = [from === undefined ? "" : boundAt(chart, from, true), boundAt(chart, to, false)];
  if (!chart.command || start === undefined || end === undefined) return "";
  const everyBlock = cost === "held" || cost === "net" ? " --runtime-leaks" : "";
  return `${chart.command} --by ${cost}${start}${end}${everyBlock}`;
}

export function measuresOfRun({ costs, groups }: View, stacks: Stacks, areChanges: boolean): Measure[] {
  const measures: Measure[] = [];
  for (const { key, meaning, command, estimated, in_bytes, same_as, ...column } of costs) {
    const values = measures.find((other) => other.key === same_as)?.values ?? new Float64Array(column.values);
    measures.push({
      key,
      label: key,
      meaning,
      command,
      estimated,
      inBytes: in_bytes,
      signed: areChanges || key === "net",
      values,
      totals: groupTotals(values, stacks, groups.length),
      isCommon: ["peak", "lost", "leaked", "bytes", "calls"].includes(key),
    });
  }
  return measures;
}

export function measuresOfSelection(view: View, stacks: Stacks, selection: Selection): Measure[] {
  const { chart } = view;
  const { from, to } = selection;
  const peak = highestMoment(chart.moments.bytes, selection);
  const [atPeak, allocated, calls, stayed, net] = Array.from({ length: 5 }, () => new Float64Array(stacks.leaf.length));
  const { row: rows, born, died, bytes, blocks } = stacks.cohorts;
  for (let at = 0; at < rows.length; at++) {
    if (born[at] > to || died[at] <= from) continue;
    const row = rows[at];
    if (born[at] <= peak && died[at] > peak) atPeak[row] += bytes[at];
    if (born[at] <= from) {
      if (died[at] <= to) net[row] -= bytes[at];
      continue;
    }
    allocated[row] += bytes[at];
    calls[row] += blocks[at];
    if (died[at] <= to) continue;
    stayed[row] += bytes[at];
    net[row] += bytes[at];
  }

  const estimated = view.costs.some((cost) => cost.estimated);
  const measure = (key: string, label: string, meaning: string, values: Float64Array): Measure => ({
    key,
    label,
    meaning,
    values,
    estimated,
    inBytes: key !== "calls",
    signed: key === "net",
    isCommon: true,
    totals: groupTotals(values, stacks, view.groups.length),
    command:
      key === "peak" || from === to ? commandFor(chart, "held", undefined, peak) : commandFor(chart, key, from, to),
  });
  if (from === to) return [measure("held", "live", `heap bytes live at ${momentText(chart, to)}`, atPeak)];
  const highest = `${estimated ? "its estimate" : "the heap"} was largest in the range`;
  return [
    measure("peak", "peak", `heap bytes live when ${highest}, at ${momentText(chart, peak)}`, atPeak),
    measure("bytes", "allocated", "heap bytes allocated in the range", allocated),
    measure("calls", "calls", "allocations in the range", calls),
    measure("held", "stayed", "heap bytes allocated in the range and still live at its end", stayed),
    ...(chart.has_net
      ? [measure("net", "net", "live heap bytes at the range's end, less those at its start", net)]
      : []),
  ];
}

/** What a row adds to a figure, and how wide it is drawn. They differ for a change, which may be negative. */
export interface Weights {
  value: Float64Array;
  width: Float64Array;
}

/** `signs` has a factor for each group: 0 leaves a thread out, and -1 subtracts the earlier side of a comparison. */
export function weightsOf({ values, signed }: Measure, stacks: Stacks, signs: number[]): Weights {
  if (!signed && signs.every((sign) => sign === 1)) return { value: values, width: values };
  const value = new Float64Array(values.length);
  const width = new Float64Array(values.length);
  for (let row = 0; row < values.length; row++) {
    value[row] = values[row] * signs[stacks.group[row]];
    width[row] = Math.abs(value[row]);
  }
  return { value, width };
}

/** The sum for each group, of the rows that are 1 in `only`. */
export function groupTotals(values: Float64Array, stacks: Stacks, groups: number, only?: Uint8Array): number[] {
  if (groups === 1) return [sum(values, only)];
  const totals = new Float64Array(groups);
  for (let row = 0; row < values.length; row++) if (!only || only[row]) totals[stacks.group[row]] += values[row];
  return [...totals];
}

export function sum(values: Float64Array, only?: Uint8Array): number {
  let total = 0;
  for (let row = 0; row < values.length; row++) if (!only || only[row]) total += values[row];
  return total;
}
