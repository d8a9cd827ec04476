// What is lost, what grows steadily, and what keeps the rest alive.
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Choices } from "../address";
import type { Answers, Totals } from "../data";
import { bytes, duration } from "../format";
import { spanText } from "../model/measures";
import { barOf, Button, byCost, goTo, Place, Section, SiteLink, Source, useMore, useShared } from "./parts";

export function Leaks({ answers, totals }: { answers: Answers; totals: Totals }): JSX.Element {
  const lost = totals.heap?.lost ?? null;
  const [limit, more] = useMore(8, answers.leaks.length);
  let hint = "No pointer reaches these blocks. Each site is listed with all that is lost through it.";
  if (lost === null) hint = "What is lost is unknown: there was no scan.";
  else if (answers.leaks.length === 0)
    hint = `The scan found nothing lost${totals.heap?.is_partial ? " in the heap that was seen" : ""}.`;
  return (
    <Section id="leaks" title="Leaks" hint={hint}>
      {answers.leaks.slice(0, limit).map(({ direct, indirect_bytes, through, callers }, rank) => (
        <details key={direct.frame} open={rank === 0}>
          <summary>
            <Place frame={direct.frame} />
            <span class="number" style={barOf(direct.bytes + indirect_bytes, lost ?? 0)}>
              {bytes(direct.bytes + indirect_bytes)}
            </span>
          </summary>
          <ul>
            <li>
              {bytes(direct.bytes)} in {direct.blocks} from <SiteLink frame={direct.frame} where={byCost("lost")} />
            </li>
            {callers.map((frame) => (
              <li class="caller">
                <span class="hint">under</span> <Place frame={frame} />
              </li>
            ))}
            {through.map((part) => (
              <li>
                Through it: {bytes(part.bytes)} in {part.blocks} from{" "}
                <SiteLink frame={part.frame} where={byCost("lost")} />
              </li>
            ))}
          </ul>
          <Source frame={direct.frame} />
        </details>
      ))}
      {more}
      {answers.unjoined && <p>{answers.unjoined}.</p>}
    </Section>
  );
}

function Sparkline(props: { levels: number[] }): JSX.Element {
  const levels = props.levels.slice(Math.max(props.levels.findIndex(Boolean) - 1, 0));
  const highest = Math.max(...levels, 1);
  const points = levels.map((level, step) => `${String(step)},${String(1 - level / highest)}`).join(" ");
  const last = String(levels.length - 1);
  return (
    <svg class="sparkline" viewBox={`0 0 ${last} 1`} preserveAspectRatio="none" aria-hidden="true">
      <polygon points={`0,1 ${points} ${last},1`} />
    </svg>
  );
}

export function whileGrowing({ from_ns, to_ns }: Answers["growth"][number]): Partial<Choices> {
  return { time: spanText(from_ns, to_ns), cost: "net", thread: "" };
}

export function Growth({ answers, totals }: { answers: Answers; totals: Totals }): JSX.Element {
  const { page, choices, choose } = useShared();
  const about = totals.heap?.estimated ? "≈ " : "";
  let hint = "Sites whose live bytes keep rising, whether lost or not.";
  if (page.recordings > 1 && !choices.process) hint = "Each recording has its own clock: choose a process.";
  else if (!answers.can_judge_growth) hint = "This is too short a time to tell what grows steadily.";
  else if (answers.growth.length === 0) hint = "No site grows steadily.";
  const show = (site: Answers["growth"][number]): void => {
    choose({ ...whileGrowing(site), zoom: "" });
    goTo("timeline");
  };
  return (
    <Section id="growth" title="Steady growth" hint={hint}>
      {answers.growth.map((site) => (
        <p class="line grows" key={site.frame}>
          <Sparkline levels={site.levels} />
          <strong class="number">{`${about}+${site.rate}`}</strong>
          <SiteLink frame={site.frame} where={() => whileGrowing(site)} />
          <Button class="link last" onClick={() => show(site)}>
            {about + bytes(site.grown_bytes)} from {duration(site.from_ns)} to {duration(site.to_ns)}
          </Button>
        </p>
      ))}
    </Section>
  );
}

export function Retainers({ answers }: { answers: Answers }): JSX.Element {
  const rows = answers.retainers;
  const total = rows.reduce((all, row) => all + (row.depth === 0 ? row.bytes : 0), 0);
  const [toggled, setToggled] = useState({ rows, open: new Map<number, boolean>() });
  const open = toggled.rows === rows ? toggled.open : new Map<number, boolean>();
  const isOpen = (index: number): boolean => open.get(index) ?? rows[index].bytes > total / 20;
  let closedAt = Infinity;
  const shown = rows.flatMap((row, index) => {
    if (row.depth > closedAt) return [];
    closedAt = isOpen(index) ? Infinity : row.depth;
    return [{ ...row, index, holdsMore: (rows.at(index + 1)?.depth ?? 0) > row.depth }];
  });
  const [limit, more] = useMore(20, shown.length);
  const hint = answers.retainers_remark
    ? `${answers.retainers_remark} A row holds those below it; its size is what would be lost without it.`
    : "To see what keeps the heap alive, record with --scan retainers, and export with no window or filter.";
  return (
    <Section id="retainers" title="Retainers" hint={hint}>
      <table>
        {shown.slice(0, limit).map((row) => (
          <tr key={row.index}>
            <td class="wide" style={{ paddingLeft: 14 * Math.min(row.depth, 12) }}>
              <span class="line">
                {row.holdsMore ? (
                  <button
                    class="plain opens twisty"
                    aria-label={`What ${row.text} holds`}
                    aria-expanded={isOpen(row.index)}
                    onClick={() => setToggled({ rows, open: new Map(open).set(row.index, !isOpen(row.index)) })}
                  />
                ) : (
                  <span class="twisty" />
                )}
                {row.frame === null ? <strong class="code wraps">{row.text}</strong> : <span>{row.text} from</span>}
                {row.frame !== null && <SiteLink frame={row.frame} where={byCost("reachable")} />}
              </span>
            </td>
            <td class="number" style={barOf(row.bytes, total)}>
              {bytes(row.bytes)}
            </td>
          </tr>
        ))}
      </table>
      {more}
    </Section>
  );
}
