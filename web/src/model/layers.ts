// The timeline's layers: the live bytes of the largest sites at each moment.
import type { Chart } from "../data";
import { highestMoment, type Selection } from "./measures";
import type { Stacks } from "./stacks";
import { smallerSites } from "./symbols";

export interface Layer {
  /** Of the site. None for all other sites. */
  frame?: number;
  /** By moment. */
  bytes: Float64Array;
}

const maxSites = 7;
const probeCount = 48;

/** The sites that hold most at one of a few moments, each of which is the heap's highest in its part of `shown`. */
function largestSites(chart: Chart, stacks: Stacks, signs: number[], shown: Selection): number[] {
  const moments = chart.moments.bytes.length;
  const probesBefore = new Int32Array(moments + 1);
  const stride = Math.ceil((shown.to - shown.from + 1) / probeCount);
  for (let from = shown.from; from <= shown.to; from += stride) {
    probesBefore[highestMoment(chart.moments.bytes, { from, to: Math.min(from + stride - 1, shown.to) }) + 1] = 1;
  }
  for (let moment = 1; moment <= moments; moment++) probesBefore[moment] += probesBefore[moment - 1];

  const changes = new Map<number, Float64Array>(); // By site, and then by probe.
  const { row, born, died, bytes } = stacks.cohorts;
  for (let at = 0; at < row.length; at++) {
    const first = probesBefore[born[at]];
    const end = probesBefore[died[at]];
    if (first === end || signs[stacks.group[row[at]]] === 0) continue;
    const frame = stacks.siteFrame[row[at]];
    let ofSite = changes.get(frame);
    if (!ofSite) changes.set(frame, (ofSite = new Float64Array(probeCount + 1)));
    ofSite[first] += bytes[at];
    ofSite[end] -= bytes[at];
  }
  changes.delete(smallerSites);
  const highest = [...changes].map(([frame, ofSite]) => ({ frame, bytes: Math.max(...accumulate(ofSite)) }));
  highest.sort((a, b) => b.bytes - a.bytes || a.frame - b.frame);
  return highest.flatMap((site, rank) => (rank < maxSites && site.bytes > highest[0].bytes / 500 ? [site.frame] : []));
}

function accumulate(changes: Float64Array): Float64Array {
  for (let at = 1; at < changes.length; at++) changes[at] += changes[at - 1];
  return changes;
}

/** From the bottom up. `signs` is as for weightsOf. */
export function layersOf(chart: Chart, stacks: Stacks, signs: number[], shown: Selection): Layer[] {
  const frames = largestSites(chart, stacks, signs, shown);
  const layerOf = new Int32Array(stacks.symbols.functionOf.length).fill(frames.length);
  frames.forEach((frame, layer) => (layerOf[frame] = layer));
  const layers = [...frames, undefined].map((frame) => ({ frame, bytes: new Float64Array(chart.seqs.length + 1) }));
  const { row, born, died, bytes } = stacks.cohorts;
  for (let at = 0; at < row.length; at++) {
    if (signs[stacks.group[row[at]]] === 0) continue;
    const changes = layers[layerOf[stacks.siteFrame[row[at]]]].bytes;
    changes[born[at]] += bytes[at];
    changes[died[at]] -= bytes[at];
  }
  return layers.filter((layer) => accumulate(layer.bytes).some((level) => level > 0));
}
