// Where resident memory is at a snapshot, and the calls that took it from the kernel.
import type { JSX } from "preact";
import type { CausalCall, Pages } from "../data";
import { bytes, plural, share } from "../format";
import { Button, byCost, Section, SiteLink, useShared } from "./parts";

interface Props {
  pages: Pages;
  /** Says which process they are of, where the view is of several. */
  whose: string;
}

export function Resident({ pages, whose }: Props): JSX.Element {
  const { choices, choose } = useShared();
  const { snapshots } = pages;
  const shown = snapshots.find((each) => each.argument === choices.snapshot) ?? snapshots.at(pages.first_snapshot);
  if (!shown) return <Section id="resident" title="Resident memory" hint="There is no snapshot of the pages." />;
  // A part has the same colour in every snapshot.
  const names = [...new Set(snapshots.flatMap((snapshot) => snapshot.parts.map((part) => part.name)))];
  const color = (name: string): string => `--color: var(--part-${String(names.indexOf(name))}, var(--part-other))`;
  const parts = shown.parts.toSorted((a, b) => b.bytes - a.bytes);
  return (
    <Section id="resident" title="Resident memory" hint={`${whose}The parts add up to RSS, with the profiler's own.`}>
      <div class="tabs" role="group" aria-label="Snapshot">
        {snapshots.map((each) => (
          <Button pressed={each === shown} onClick={() => choose({ snapshot: each.argument })}>
            <span class="name">{each.title}</span> <span class="figure">{bytes(each.rss_bytes)}</span>
          </Button>
        ))}
      </div>
      <p class="status">{shown.remark}</p>
      <div class="stacked">
        {parts.map((part) => (
          <span style={`${color(part.name)}; flex-grow: ${String(part.bytes)}`} title={part.name} />
        ))}
      </div>
      {parts.map((part, rank) => {
        const figures = (
          <>
            <span class="swatch" style={color(part.name)} />
            <span class="label">
              {part.name}
              <span class="hint">{part.detail}</span>
            </span>
            <span class="number">{bytes(part.bytes)}</span>
            <span class="number hint percent">{share(part.bytes, shown.rss_bytes)}</span>
          </>
        );
        if (part.causes.length === 0) return <div class="leaf">{figures}</div>;
        return (
          <details key={shown.argument + part.name} open={rank === 0}>
            <summary>{figures}</summary>
            <ul>
              {part.causes.map((cause) => (
                <li class="cause">
                  <span class="code wraps label">{cause.name}</span> <span class="number">{bytes(cause.bytes)}</span>
                </li>
              ))}
            </ul>
          </details>
        );
      })}
    </Section>
  );
}

function Call({ call }: { call: CausalCall }): JSX.Element {
  return (
    <li>
      <span class={`call ${call.layer}`}>{call.call}</span>{" "}
      <span class="hint">
        {plural(call.count, "call")}, {bytes(call.bytes)}
      </span>
      <ul>
        {call.children.map((child) => (
          <Call call={child} />
        ))}
      </ul>
    </li>
  );
}

export function Causal({ pages, whose }: Props): JSX.Element {
  const hint =
    pages.causal.length === 0
      ? "No recorded call led to another."
      : "The recorded calls that led to others, by site; those that took most from the kernel come first.";
  return (
    <Section id="causal" title="Causal trees" hint={whose + hint}>
      <div class="columns">
        {pages.causal.map((tree) => (
          <div class="tree">
            <SiteLink frame={tree.frame} where={byCost(tree.root.layer === "physical_page" ? "mappings" : "bytes")} />
            <ul>
              <Call call={tree.root} />
            </ul>
            <p class="hint">Largest: operation {tree.example_operation}</p>
          </div>
        ))}
      </div>
    </Section>
  );
}
