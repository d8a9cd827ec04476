// One function's total, wherever it is in a stack, and how that divides among its callers, its lines and its callees.
import type { Weights } from "./measures";
import type { Folding, Stacks } from "./stacks";

/** A frame and its value, the largest first. -1 is no frame: the start or the end of a stack. */
export type Shares = [frame: number, value: number][];

export interface FunctionCosts {
  total: number;
  /** Of the stacks whose site it is. */
  asSite: number;
  /** Each list adds up to the total. In a recursion, the outermost call has the caller, and the innermost the rest. */
  callers: Shares;
  lines: Shares;
  callees: Shares;
}

/** Callers are lines, unless `byLine` is false. */
export function costsOfFunction(
  stacks: Stacks,
  folding: Folding,
  weights: Weights,
  chosen: number,
  byLine: boolean,
): FunctionCosts {
  const { above, drawnAs } = folding;
  // By node: the function's outermost and innermost nodes in its stack, and the one below the innermost; or 0.
  const [outermost, innermost, callee] = Array.from({ length: 3 }, () => new Int32Array(above.length));
  for (let node = 1; node < above.length; node++) {
    const parent = above[node];
    if (stacks.function[node] === chosen) {
      outermost[node] = outermost[parent] || node;
      innermost[node] = node;
    } else if (outermost[parent] !== 0) {
      outermost[node] = outermost[parent];
      innermost[node] = innermost[parent];
      callee[node] = callee[parent] || node;
    }
  }

  const { functionOf, functions } = stacks.symbols;
  const [callers, lines, callees] = Array.from({ length: 3 }, () => new Float64Array(functionOf.length + 1));
  const entry = (node: number): number => (node === 0 ? 0 : stacks.frame[node] + 1);
  const firstEntries = new Int32Array(functions.length);
  const functionEntry = (node: number): number => node && (firstEntries[stacks.function[node]] ||= entry(node));
  let [total, asSite] = [0, 0];
  for (let row = 0; row < weights.value.length; row++) {
    const value = weights.value[row];
    const leaf = drawnAs[stacks.leaf[row]];
    if (value === 0 || outermost[leaf] === 0) continue;
    total += value;
    if (stacks.function[stacks.site[row]] === chosen) asSite += value;
    callers[(byLine ? entry : functionEntry)(above[outermost[leaf]])] += value;
    lines[entry(innermost[leaf])] += value;
    callees[functionEntry(callee[leaf])] += value;
  }
  const sorted = (sums: Float64Array): Shares => {
    const shares: Shares = [];
    sums.forEach((value, index) => value !== 0 && shares.push([index - 1, value]));
    return shares.sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  };
  return { total, asSite, callers: sorted(callers), lines: sorted(lines), callees: sorted(callees) };
}
