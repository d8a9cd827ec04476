// The cells of a flame graph, from the callers down or from the sites up. A cell's children are found only when they
// are asked for, as few of a million nodes are wide enough to draw.
import type { Weights } from "./measures";
import type { Folding, Stacks } from "./stacks";

const noNodes = new Int32Array(0);

export class Cell {
  value = 0;
  width = 0;
  /** The part of the width whose stacks match the search, here or elsewhere. */
  matchedWidth = 0;
  isMatch = false;
  /** Of the lines of its function, that of its widest node. */
  frame = 0;
  hasOtherLines = false;
  widest = 0;
  readonly depth: number;
  /**
   * The nodes that it merges lie in `shared`, which its siblings use too, from `start` to `end`. Each is followed by its
   * origin: the node at which its weights are.
   */
  shared = noNodes;
  start = 0;
  end = 0;
  children?: Cell[];

  constructor(
    readonly parent: Cell | undefined,
    /** Its function; for a site, what `Graph.siteKeys` gives. */
    readonly key: number,
  ) {
    this.depth = parent ? parent.depth + 1 : 0;
  }

  /** From the root to this one. */
  lineage(): Cell[] {
    return [...(this.parent?.lineage() ?? []), this];
  }

  path(): string {
    const [, ...cells] = this.lineage();
    return cells.map((cell) => cell.key).join(".");
  }
}

export interface Search {
  frames: Uint8Array;
  rows: Uint8Array;
}

export class Graph {
  readonly root = new Cell(undefined, -1);
  // These are by node: sums over the stacks through it or, from the sites up, over those whose site it is.
  private readonly value: Float64Array;
  private readonly width: Float64Array;
  private readonly matchedWidth: Float64Array;
  // From the callers down, the nodes that have a width, as linked lists.
  private readonly firstChild: Int32Array;
  private readonly nextSibling: Int32Array;
  // These two are only for childrenOf to work in.
  private readonly next: number[] = [];
  private readonly cellOfKey: (Cell | undefined)[];

  constructor(
    private readonly stacks: Stacks,
    private readonly folding: Folding,
    readonly bottomUp: boolean,
    /** By node. A site is a line; in a comparison, where lines move, it is a function. */
    private readonly siteKeys: Int32Array,
    weights: Weights,
    private readonly search?: Search,
  ) {
    const nodes = stacks.caller.length;
    const value = (this.value = new Float64Array(nodes));
    const width = (this.width = new Float64Array(nodes));
    const matchedWidth = (this.matchedWidth = search ? new Float64Array(nodes) : new Float64Array(0));
    this.firstChild = new Int32Array(bottomUp ? 0 : nodes);
    this.nextSibling = new Int32Array(bottomUp ? 0 : nodes);
    for (let row = 0; row < weights.width.length; row++) {
      if (weights.width[row] === 0) continue;
      const node = bottomUp ? stacks.site[row] : folding.drawnAs[stacks.leaf[row]];
      value[node] += weights.value[row];
      width[node] += weights.width[row];
      if (search?.rows[row]) matchedWidth[node] += weights.width[row];
      this.root.value += weights.value[row];
      this.root.width += weights.width[row];
    }
    for (let node = bottomUp ? 0 : nodes - 1; node > 0; node--) {
      if (width[node] === 0) continue;
      const above = folding.above[node];
      value[above] += value[node];
      width[above] += width[node];
      if (search) matchedWidth[above] += matchedWidth[node];
      this.nextSibling[node] = this.firstChild[above];
      this.firstChild[above] = node;
    }
    this.root.shared = Int32Array.of(0, 0);
    this.root.end = 2;
    this.cellOfKey = new Array<Cell | undefined>(stacks.symbols.functionOf.length).fill(undefined);
  }

  /** Fills `next` with the nodes one step on from the cell's, each with its origin, and gives how far. */
  private step(cell: Cell): number {
    const { next, firstChild, nextSibling, width } = this;
    let size = 0;
    const add = (node: number, origin: number): void => {
      next[size++] = node;
      next[size++] = origin;
    };
    if (this.bottomUp && cell === this.root) {
      for (let node = 1; node < width.length; node++) if (width[node] !== 0) add(node, node);
      return size;
    }
    for (let at = cell.start; at < cell.end; at += 2) {
      const from = cell.shared[at];
      if (!this.bottomUp) for (let node = firstChild[from]; node !== 0; node = nextSibling[node]) add(node, node);
      else if (this.folding.above[from] !== 0) add(this.folding.above[from], cell.shared[at + 1]);
    }
    return size;
  }

  /** The widest first. */
  childrenOf(cell: Cell): Cell[] {
    if (cell.children) return cell.children;
    const { stacks, search, value, width, matchedWidth, cellOfKey, next } = this;
    const keys = this.bottomUp && cell === this.root ? this.siteKeys : stacks.function;
    const size = this.step(cell);
    const children: Cell[] = [];
    for (let at = 0; at < size; at += 2) {
      const node = next[at];
      const origin = next[at + 1];
      const child = (cellOfKey[keys[node]] ??= new Cell(cell, keys[node]));
      if (child.end === 0) children.push(child);
      else if (child.frame !== stacks.frame[node]) child.hasOtherLines = true;
      child.end += 2;
      child.value += value[origin];
      child.width += width[origin];
      if (width[origin] > child.widest) {
        child.widest = width[origin];
        child.frame = stacks.frame[node];
      }
      if (!search) continue;
      child.matchedWidth += matchedWidth[origin];
      child.isMatch ||= search.frames[stacks.frame[node]] === 1;
    }

    // A counting sort. So far, each `end` is a length.
    const shared = new Int32Array(size);
    let end = 0;
    for (const child of children) {
      child.shared = shared;
      child.start = child.end = end += child.end;
    }
    for (let at = 0; at < size; at += 2) {
      const child = cellOfKey[keys[next[at]]] as Cell;
      shared[--child.start] = next[at + 1];
      shared[--child.start] = next[at];
    }
    for (const child of children) cellOfKey[child.key] = undefined;
    return (cell.children = children.sort((a, b) => b.width - a.width || a.key - b.key));
  }

  /** As far along the path as this graph goes. */
  cellAt(path: string): Cell {
    let cell = this.root;
    for (const key of path ? path.split(".") : []) {
      const child = this.childrenOf(cell).find((each) => each.key === Number(key));
      if (!child) break;
      cell = child;
    }
    return cell;
  }

  /** 1 for each row that passes through the cell, whatever its weight. */
  rowsUnder(cell: Cell): Uint8Array {
    const { stacks } = this;
    const { above, drawnAs } = this.folding;
    const [, ...keys] = cell.lineage().map((each) => each.key);
    const rows = new Uint8Array(stacks.leaf.length);
    if (this.bottomUp) {
      for (let row = 0; row < rows.length; row++) {
        let node = stacks.site[row];
        let depth = 1;
        if (this.siteKeys[node] !== keys[0]) continue;
        while (depth < keys.length && stacks.function[(node = above[node])] === keys[depth]) depth++;
        rows[row] = Number(depth === keys.length);
      }
      return rows;
    }
    const along = new Int32Array(above.length); // How many of the keys a node's stack starts with; -1 if it turns off.
    for (let node = 1; node < above.length; node++) {
      const depth = along[above[node]];
      if (depth < 0 || depth === keys.length) along[node] = depth;
      else along[node] = stacks.function[node] === keys[depth] ? depth + 1 : -1;
    }
    for (let row = 0; row < rows.length; row++) rows[row] = Number(along[drawnAs[stacks.leaf[row]]] === keys.length);
    return rows;
  }

  /** The cells that match and have no match above them, those with most of the matched stacks first. */
  *matches(): Generator<Cell, void> {
    const due = [this.root]; // The next is the last.
    for (let cell = due.pop(); cell; cell = due.pop()) {
      if (cell.isMatch) {
        yield cell;
        continue;
      }
      for (const child of this.childrenOf(cell)) {
        if (child.matchedWidth === 0) continue;
        due.splice(due.findLastIndex((other) => other.matchedWidth <= child.matchedWidth) + 1, 0, child);
      }
    }
  }
}
