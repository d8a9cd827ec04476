// What analyzer/exports/html/ embeds in the page. Names are indexes into `Detail.strings`; times are nanoseconds.

export interface Page {
  version: string;
  command: string;
  /** That the command died of a signal or timed out; otherwise empty. */
  ending: string;
  /** These two are of all processes, and their peaks are sums at one moment. */
  heap: HeapTotals | null;
  peak_rss: number | null;
  complete: boolean;
  reasons: string[];
  remarks: string[];
  processes: Process[];
  /** How many are added up. Their processes follow each other. */
  recordings: number;
  /** The index of the process that is shown first. */
  first: number;
  left_out: string[];
}

export interface Process {
  pid: number;
  depth: number;
  command: string;
  ending: string;
  start_ns: number;
  end_ns: number;
  /** Null if the heap was not recorded. */
  heap: HeapTotals | null;
  peak_rss: number | null;
  detail: Detail | null;
}

export interface HeapTotals {
  calls: number;
  bytes: number;
  peak: number;
  leaked: number;
  /** Null with no scan. */
  lost: number | null;
  sample_bytes: number;
}

export interface Detail {
  /** A function with a long name has two lines: its short name, and then the whole. */
  strings: string[];
  timeline: Timeline;
  costs: Cost[];
  sites: Site[];
  resident: Resident[];
  causal: CausalTree[];
  left_out: string[];
}

export type Point = [time: number, bytes: number];

export interface Timeline {
  /** The ledger has no times, and positions count its events. */
  by_events: boolean;
  heap: Point[];
  rss: Point[];
  marks: { time_ns: number; name: string }[];
}

export interface Cost {
  key: string;
  meaning: string;
  in_bytes: boolean;
  total: number;
  /** Three numbers for each frame: its caller's number, its name and its value. Frames count from 1; 0 is the whole. */
  frames: number[];
  /** The share of the total that ends in a frame that stands for smaller ones. */
  merged: number;
}

export interface Site {
  function: number;
  location: number;
  /** One for each of `Detail.costs`. */
  values: number[];
  /** The function and the location of each caller on the site's heaviest stack, innermost first. */
  callers: [number, number][];
}

export interface Resident {
  title: string;
  remark: string;
  rss_bytes: number;
  parts: { name: string; bytes: number; causes: { name: string; bytes: number }[] }[];
}

export interface CausalCall {
  call: string;
  layer: string;
  count: number;
  bytes: number;
  children: CausalCall[];
}

export interface CausalTree {
  function: number;
  location: number;
  example_operation: number;
  root: CausalCall;
}
