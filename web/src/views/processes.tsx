// The process images, as a tree or sorted by a column, and the choice of one.
import type { JSX } from "preact";
import type { Process } from "../data";
import { bytes, count, duration } from "../format";
import { Button, goTo, Section, SortHeading, useMore, useShared } from "./parts";
import { heapFigure } from "./summary";

interface Column {
  key: string;
  label: string;
  rank: (process: Process) => number;
  text: (process: Process) => string;
  /** It is left out where there is little room. */
  optional?: boolean;
}

const columns: Column[] = [
  { key: "pid", label: "pid", rank: (each) => -each.pid, text: (each) => String(each.pid), optional: true },
  {
    key: "time",
    label: "time",
    rank: ({ totals }) => totals.end_ns - totals.start_ns,
    text: ({ totals }) => duration(totals.end_ns - totals.start_ns),
    optional: true,
  },
  ...(["calls", "lost", "peak"] as const).map((key) => ({
    key,
    label: key === "peak" ? "peak heap" : key,
    rank: ({ totals }: Process) => totals.heap?.[key] ?? -1,
    text: ({ totals }: Process) => heapFigure(totals.heap, key),
    optional: key !== "peak",
  })),
  {
    key: "rss",
    label: "peak RSS",
    rank: ({ totals }) => totals.peak_rss ?? -1,
    text: ({ totals }) => (totals.peak_rss === null ? "unknown" : bytes(totals.peak_rss)),
  },
];

const firstRows = 20;

export function ProcessPicker({ processes, shown }: { processes: Process[]; shown?: Process }): JSX.Element {
  const { page, choose } = useShared();
  const all =
    page.recordings > 1
      ? `All ${count(page.recordings)} recordings; a peak is the sum of each one's own`
      : "All processes; a peak is the highest sum at one moment";
  const size = ({ totals }: Process): number => Math.max(totals.heap?.peak ?? 0, totals.peak_rss ?? 0);
  const listed = processes.filter((each) => each.totals.view !== null).sort((a, b) => size(b) - size(a));
  return (
    <div class="picker">
      <select
        id="process"
        aria-label="Process"
        value={shown?.id ?? ""}
        onChange={(event) => choose({ process: event.currentTarget.value })}
      >
        <option value="">{all}</option>
        {listed.map((each) => (
          <option value={each.id}>{`${bytes(size(each))}, pid ${String(each.pid)}: ${each.label}`}</option>
        ))}
      </select>
      {shown && shown.label !== shown.command && <p class="code hint wraps">{shown.command}</p>}
    </div>
  );
}

export function Processes({ processes, shown }: { processes: Process[]; shown?: Process }): JSX.Element {
  const { choices, choose } = useShared();
  const order = choices.processOrder || (processes.length > firstRows ? "rss" : "tree");
  const [key, reversed] = [order.replace("-", ""), order.startsWith("-")];
  const sorted = columns.find((column) => column.key === key);
  const words = choices.processFilter.toLowerCase().split(/\s+/);
  const listed = processes.filter(({ pid, label, command, totals }) => {
    const text = `${String(pid)} ${label} ${command} ${totals.ending}`.toLowerCase();
    return words.every((word) => text.includes(word));
  });
  if (sorted) listed.sort((a, b) => (sorted.rank(b) - sorted.rank(a)) * (reversed ? -1 : 1));
  const [limit, more] = useMore(firstRows, listed.length);
  const runNs = processes.reduce((latest, { totals }) => Math.max(latest, totals.end_ns), 1);
  const percent = (ns: number): string => `${String((100 * ns) / runNs)}%`;
  const show = (process: Process): void => {
    choose({ process: process.id });
    goTo("process");
  };
  return (
    <Section id="processes" title="Processes" hint="Click a command for its views, or a heading to sort.">
      <div class="controls">
        <input
          type="search"
          aria-label="Filter processes"
          placeholder="Command or pid"
          value={choices.processFilter}
          onInput={(event) => choose({ processFilter: event.currentTarget.value }, true)}
        />
        <span class="hint">{`${count(listed.length)} of ${count(processes.length)} images`}</span>
      </div>
      <table>
        <thead>
          <tr>
            <SortHeading
              class=""
              order={sorted ? undefined : "ascending"}
              onClick={() => choose({ processOrder: "tree" })}
            >
              as a tree
            </SortHeading>
            <th class="optional">lifetime</th>
            {columns.map((column) => (
              <SortHeading
                class={column.optional ? "number optional" : "number"}
                order={column !== sorted ? undefined : reversed === (key === "pid") ? "descending" : "ascending"}
                onClick={() => choose({ processOrder: order === column.key ? `-${column.key}` : column.key })}
              >
                {column.label}
              </SortHeading>
            ))}
            <th class="number optional">end</th>
          </tr>
        </thead>
        <tbody>
          {listed.slice(0, limit).map((process) => {
            const { start_ns, end_ns, ending, was_killed, view } = process.totals;
            return (
              <tr key={process.id} class={process === shown ? "shown" : ""}>
                <td
                  class="wide"
                  style={{ paddingLeft: 8 + (sorted ? 0 : 12 * Math.min(process.depth, 12)) }}
                  title={process.command}
                >
                  {view === null ? (
                    <span class="code command">{process.label}</span>
                  ) : (
                    <Button class="link code command" onClick={() => show(process)}>
                      {process.label}
                    </Button>
                  )}
                </td>
                <td class="optional">
                  <div class="lifetime">
                    <span style={{ marginLeft: percent(start_ns), width: percent(end_ns - start_ns) }} />
                  </div>
                </td>
                {columns.map((column) => (
                  <td class={column.optional ? "number optional" : "number"}>{column.text(process)}</td>
                ))}
                <td class={`number optional${was_killed ? " alarm" : ""}`}>{ending}</td>
              </tr>
            );
          })}
        </tbody>
      </table>
      {more}
    </Section>
  );
}
