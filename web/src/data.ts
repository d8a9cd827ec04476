// What analyzer/exports/html/ embeds in the page. Times are nanoseconds since the run began. A frame is an index into
// the columns of `SymbolData`.

/** JSON, as gzip, as base64. */
export type Packed<Value> = string & { unpacked?: Value };

export async function unpack<Value>(packed: Packed<Value>): Promise<Value> {
  const text = atob(packed);
  const gzip = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) gzip[at] = text.charCodeAt(at);
  return (await new Response(new Blob([gzip]).stream().pipeThrough(new DecompressionStream("gzip"))).json()) as Value;
}

export interface Page {
  version: string;
  command: string;
  /** That the command died of a signal or timed out. */
  endings: string[];
  /** Why the recording is incomplete. */
  reasons: string[];
  warnings: string[];
  remarks: string[];
  left_out: string[];
  /** How many are added up. */
  recordings: number;
  /** Of all processes. Peaks are sums at one moment. */
  totals: Totals;
  comparison: Comparison | null;
  sources: SourceExcerpt[];
  packed_symbols: Packed<SymbolData>;
  packed_processes: Packed<Process[]>;
  packed_views: Packed<View>[];
}

export interface Totals {
  /** Null if the heap was not seen. */
  heap: HeapFigures | null;
  peak_rss: number | null;
  start_ns: number;
  end_ns: number;
  ending: string;
  was_killed: boolean;
  /** An index into `Page.packed_views`. */
  view: number | null;
}

export interface HeapFigures {
  calls: number;
  bytes: number;
  peak: number;
  leaked: number;
  /** Null with no scan. */
  lost: number | null;
  /** An allocator was not seen, so there may be more. */
  is_partial: boolean;
  estimated: boolean;
  /** Half the width of the 95% interval, as a share of the estimate. */
  bytes_error: number;
  peak_error: number;
  leaked_error: number;
}

export interface Process {
  id: string;
  pid: number;
  depth: number;
  command: string;
  /** The part of the command in which it differs from other runs of its program. */
  label: string;
  totals: Totals;
}

export interface Comparison {
  commands: string[];
  totals: { name: string; before: string; after: string; change: string; remark: string }[];
  /** For each function that changed, its line that changed most. */
  changed_frames: number[];
}

export interface SourceExcerpt {
  frame: number;
  path: string;
  first_line: number;
  lines: string[];
}

export interface FunctionData {
  name: string;
  /** Empty unless `name` is shortened. */
  whole: string;
  module: number;
  language: "native" | "python" | "generated";
  is_library: boolean;
}

export interface SymbolData {
  functions: FunctionData[];
  /** Of source files and of modules. */
  paths: string[];
  frame_functions: number[];
  frame_files: number[];
  frame_lines: number[];
}

/** One process image, all of them together, or two recordings that are compared. */
export interface View {
  chart: Chart;
  costs: CostColumn[];
  /** The key of the cost to open on, or empty for the first that is not 0. */
  first_cost: string;
  stacks: StackColumns;
  /** The names of threads; in a comparison, its two sides. */
  groups: string[];
  answers: Answers;
  pages: Pages;
  left_out: string[];
}

export interface Series {
  times_ns: number[];
  bytes: number[];
}

export interface Mark {
  time_ns: number;
  name: string;
  /** What names it to the command line, if anything does. */
  argument: string;
}

export interface Chart {
  /** The ledger has no times, and positions count its events. */
  by_events: boolean;
  heap: Series;
  rss: Series;
  marks: Mark[];
  /** The heap at the times that can be selected. Its highest point between any two of them is one of them. */
  moments: Series;
  /** For each moment: 1 if it is such a highest point within a round of the collector. */
  is_peak: number[];
  /** For each moment: the event that names it to the command line, or 0 if its time does. */
  seqs: number[];
  /** No event comes before the first moment. */
  starts_empty: boolean;
  has_net: boolean;
  /** How the command for a selection begins. Empty if there is none. */
  command: string;
}

export interface CostColumn {
  key: string;
  meaning: string;
  in_bytes: boolean;
  estimated: boolean;
  command: string;
  /** That much of it has no known cause. */
  warnings: string[];
  /** The key of an earlier cost that has the same values, which are then not repeated. */
  same_as: string;
  /** For each row. */
  values: number[];
}

/** Nodes count from 1, depth first; 0 is the root. A row is a stack with its site and its group. */
export interface StackColumns {
  frames: number[];
  /** For each node: how many levels above the node before it its caller is. */
  returns: number[];
  /** For each row: its innermost node, less that of the row before. */
  leaf_steps: number[];
  /** For each row: how many levels above that its site is. */
  site_heights: number[];
  groups: number[];
  /** The blocks of one row that were first live at one moment, and were live at `lives` moments. */
  cohorts: { row_steps: number[]; born_steps: number[]; lives: number[]; bytes: number[]; blocks: number[] };
}

export interface LeakPart {
  frame: number;
  bytes: number;
  blocks: string;
}

export interface Answers {
  leaks: { direct: LeakPart; indirect_bytes: number; through: LeakPart[]; callers: number[] }[];
  unjoined: string;
  growth: { frame: number; rate: string; grown_bytes: number; from_ns: number; to_ns: number; levels: number[] }[];
  can_judge_growth: boolean;
  /** Parents first. A root has no frame. */
  retainers: { depth: number; bytes: number; text: string; frame: number | null }[];
  retainers_remark: string;
}

export interface Snapshot {
  title: string;
  /** The value of `resident --at` that gives it. */
  argument: string;
  remark: string;
  rss_bytes: number;
  parts: { name: string; detail: string; bytes: number; causes: { name: string; bytes: number }[] }[];
}

export interface CausalCall {
  call: string;
  layer: string;
  count: number;
  bytes: number;
  children: CausalCall[];
}

/** Of one image. The view of a tree has those of its largest. */
export interface Pages {
  pid: number;
  snapshots: Snapshot[];
  /** The one that the overview speaks of, and what it says. */
  first_snapshot: number;
  reason: string;
  causal: { frame: number; example_operation: number; root: CausalCall }[];
}
