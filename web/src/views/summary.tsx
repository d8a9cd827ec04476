// The top of the page: how the run ended, what its figures miss, its totals, and what stands out.
import type { JSX } from "preact";
import type { Comparison, HeapFigures, Totals, View } from "../data";
import { bytes, count, duration } from "../format";
import { whileGrowing } from "./answers";
import { Button, byCost, goTo, SiteLink, useShared } from "./parts";

export function Verdict(): JSX.Element {
  const { endings, reasons, warnings, remarks, comparison } = useShared().page;
  const isClean = endings.length + reasons.length === 0;
  const tone = endings.length > 0 ? "bad" : isClean && warnings.length === 0 ? "good" : "doubtful";
  return (
    <div id="verdict" class={`verdict ${tone}`}>
      {endings.map((ending) => (
        <p>
          <strong>{ending[0].toUpperCase() + ending.slice(1)}</strong>
        </p>
      ))}
      {isClean && (
        <p>
          <strong>Complete.</strong> {comparison ? "Both recordings pass" : "The recording passes"} every check.
        </p>
      )}
      {reasons.length > 0 && (
        <div>
          <strong>Incomplete.</strong> The figures miss something:
          <ul>
            {reasons.map((reason) => (
              <li>{reason}</li>
            ))}
          </ul>
        </div>
      )}
      {warnings.map((warning) => (
        <p>{warning}</p>
      ))}
      {remarks.map((remark) => (
        <p class="hint">{remark}</p>
      ))}
    </div>
  );
}

/** "unknown" if the heap was not seen, and never a plain figure for one that is not exact. */
export function heapFigure(heap: HeapFigures | null, key: "calls" | "bytes" | "peak" | "leaked" | "lost"): string {
  const value = heap?.[key] ?? null;
  if (!heap || value === null || (heap.is_partial && value === 0)) return "unknown";
  const about = heap.estimated && key !== "lost" ? "≈ " : heap.is_partial ? "≥ " : "";
  return about + (key === "calls" ? count(value) : bytes(value));
}

export function Tiles({ totals }: { totals: Totals }): JSX.Element {
  const { heap } = totals;
  const margin = (error = 0): string => (error === 0 ? "" : `±${(100 * error).toFixed(error < 0.1 ? 1 : 0)}%`);
  const tiles = [
    ["Lost", heapFigure(heap, "lost"), ""],
    ["Peak heap", heapFigure(heap, "peak"), margin(heap?.peak_error)],
    [
      totals.was_killed ? "Live when killed" : "Live at the end",
      heapFigure(heap, "leaked"),
      margin(heap?.leaked_error),
    ],
    ["Allocations", heapFigure(heap, "calls"), ""],
    ["Allocated", heapFigure(heap, "bytes"), margin(heap?.bytes_error)],
    ["Peak RSS", totals.peak_rss === null ? "unknown" : bytes(totals.peak_rss), ""],
  ];
  if (totals.end_ns > 0) tiles.push(["Time", duration(totals.end_ns - totals.start_ns), totals.ending]);
  return (
    <dl class="totals">
      {tiles.map(([name, value, remark]) => (
        <div>
          <dt>{name}</dt>
          <dd>{value}</dd>
          {remark && <dd class={name === "Time" && totals.was_killed ? "remark alarm" : "remark"}>{remark}</dd>}
        </div>
      ))}
    </dl>
  );
}

export function Findings({ view, totals, whose }: { view: View; totals: Totals; whose: string }): JSX.Element | null {
  const { answers, pages } = view;
  const [leak, growth] = [answers.leaks.at(0), answers.growth.at(0)];
  const about = totals.heap?.estimated ? "≈ " : "";
  const more = (id: string, label: string): JSX.Element => (
    <Button class="link" onClick={() => goTo(id)}>
      {label}
    </Button>
  );
  if (!leak && !growth && !pages.reason) return null;
  return (
    <ul id="findings">
      {leak && (
        <li>
          {bytes(leak.direct.bytes + leak.indirect_bytes)} is lost in or through{" "}
          <SiteLink frame={leak.direct.frame} where={byCost("lost")} /> {more("leaks", "All leaks")}
        </li>
      )}
      {growth && (
        <li>
          <SiteLink frame={growth.frame} where={() => whileGrowing(growth)} /> grows steadily, by {about + growth.rate}.{" "}
          {more("growth", "All growth")}
        </li>
      )}
      {pages.reason && (
        <li>
          {whose + pages.reason} {more("resident", "Resident memory")}
        </li>
      )}
    </ul>
  );
}

export function ComparedTotals({ comparison }: { comparison: Comparison }): JSX.Element {
  return (
    <section id="compared" aria-label="Totals">
      {["Before", "After"].map((side, index) => (
        <p class="line">
          <span class="hint side">{side}</span> <span class="code wraps">{comparison.commands[index]}</span>
        </p>
      ))}
      <table class="narrow">
        <thead>
          <tr>
            <th>cost</th>
            {["before", "after", "change"].map((name) => (
              <th class="number">{name}</th>
            ))}
            <td />
          </tr>
        </thead>
        <tbody>
          {comparison.totals.map((row) => (
            <tr>
              <td>{row.name}</td>
              {[row.before, row.after, row.change].map((figure) => (
                <td class="number">{figure}</td>
              ))}
              <td class="hint">{row.remark}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}
