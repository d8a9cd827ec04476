// The stacks of one view: a tree of nodes, in which a caller always has a lower number, and rows that end in them.
import type { StackColumns } from "../data";
import { smallerFrames, smallerSites, type Symbols } from "./symbols";

function runningSums(steps: number[]): Int32Array {
  const sums = new Int32Array(steps.length);
  for (let at = 0, sum = 0; at < steps.length; at++) sums[at] = sum += steps[at];
  return sums;
}

/** Blocks of `row` that are live at the moments from `born` to before `died`. */
export interface Cohorts {
  row: Int32Array;
  born: Int32Array;
  died: Int32Array;
  bytes: number[];
  blocks: number[];
}

/** The tree with some frames folded away. */
export interface Folding {
  /** The node that is drawn above each. */
  above: Int32Array;
  /** Each node itself, or the one into which it is folded. */
  drawnAs: Int32Array;
}

export class Stacks {
  // By node.
  readonly caller: Int32Array;
  readonly frame: Int32Array;
  readonly function: Int32Array;
  // By row.
  readonly leaf: Int32Array;
  readonly site: Int32Array;
  readonly siteFrame: Int32Array;
  readonly group: number[];
  /** 1 if a frame stands for some of its own; in the second, for callers of its site. */
  readonly isShortened: Uint8Array;
  readonly lacksCallers: Uint8Array;
  readonly cohorts: Cohorts;
  private readonly foldings = new Map<string, Folding>();

  constructor(
    columns: StackColumns,
    readonly symbols: Symbols,
  ) {
    const nodes = columns.frames.length + 1;
    this.caller = new Int32Array(nodes);
    this.frame = new Int32Array(nodes);
    this.function = new Int32Array(nodes).fill(-1);
    for (let node = 1; node < nodes; node++) {
      let caller = node - 1;
      for (let left = columns.returns[node - 1]; left > 0; left--) caller = this.caller[caller];
      this.caller[node] = caller;
      this.frame[node] = columns.frames[node - 1];
      this.function[node] = symbols.functionOf[this.frame[node]];
    }
    this.leaf = runningSums(columns.leaf_steps);
    this.site = this.leaf.slice();
    for (let row = 0; row < this.site.length; row++) {
      for (let left = columns.site_heights[row]; left > 0; left--) this.site[row] = this.caller[this.site[row]];
    }
    this.siteFrame = this.site.map((node) => this.frame[node]);
    this.group = columns.groups;
    const standIns = new Uint8Array(symbols.functionOf.length).fill(1, 0, smallerSites + 1);
    this.isShortened = this.rowsWith(standIns);
    this.lacksCallers = this.rowsWith(standIns, this.site);

    const { row_steps, born_steps, lives, bytes, blocks } = columns.cohorts;
    const born = new Int32Array(lives.length);
    const died = new Int32Array(lives.length);
    for (let at = 0; at < lives.length; at++) {
      born[at] = born_steps[at] + (at > 0 && row_steps[at] === 0 ? born[at - 1] : 0);
      died[at] = born[at] + lives[at];
    }
    this.cohorts = { row: runningSums(row_steps), born, died, bytes, blocks };
  }

  /** 1 for each row whose stack, down to its node in `leaf`, has one of the frames that are 1 in `frames`. */
  rowsWith(frames: Uint8Array, leaf = this.leaf): Uint8Array {
    const { caller, frame } = this;
    const below = new Uint8Array(caller.length);
    for (let node = 1; node < caller.length; node++) below[node] = below[caller[node]] | frames[frame[node]];
    const rows = new Uint8Array(leaf.length);
    for (let row = 0; row < leaf.length; row++) rows[row] = below[leaf[row]];
    return rows;
  }

  folding(recursion: boolean, libraries: boolean): Folding {
    const key = String([recursion, libraries]);
    let folding = this.foldings.get(key);
    if (folding) return folding;
    if (recursion) folding = this.withoutRecursion(this.folding(false, libraries));
    else if (libraries) folding = this.withoutLibraries();
    else folding = { above: this.caller, drawnAs: this.caller.map((_, node) => node) };
    this.foldings.set(key, folding);
    return folding;
  }

  /** Keeps the program's frames and the sites. Below the last of those, it keeps the function that it called. */
  private withoutLibraries(): Folding {
    const { caller } = this;
    const isLibrary = this.symbols.functions.map((each) => each.is_library);
    const isOwn = new Uint8Array(caller.length);
    for (const site of this.site) isOwn[site] = 1;
    isOwn[0] = 1;
    const above = new Int32Array(caller.length);
    const drawnAs = new Int32Array(caller.length);
    for (let node = 1; node < caller.length; node++) {
      const parent = caller[node];
      const standsForCallees = this.function[node] === smallerFrames && caller[node + 1] !== node;
      if (!isLibrary[this.function[node]] && !standsForCallees) isOwn[node] = 1;
      above[node] = isOwn[parent] ? parent : above[parent];
      drawnAs[node] = isOwn[node] || isOwn[parent] ? node : drawnAs[parent];
    }
    return { above, drawnAs };
  }

  /** A function that is entered again is drawn where it was first: a > b > a > c is a > c. Each call shown is real. */
  private withoutRecursion({ above: unfolded, drawnAs }: Folding): Folding {
    const functions = this.function;
    const above = unfolded.slice();
    for (let node = 1; node < above.length; node++) {
      let earlier = above[node];
      while (earlier !== 0 && functions[earlier] !== functions[node]) earlier = above[earlier];
      if (earlier !== 0) above[node] = above[earlier];
    }
    return { above, drawnAs };
  }
}
