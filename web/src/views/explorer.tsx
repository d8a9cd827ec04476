// The timeline, the flame graph and the tables that follow them: one question, put together from the address.
import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import { indexIn } from "../address";
import type { View } from "../data";
import { amount, share } from "../format";
import { Graph, type Cell, type Search } from "../model/graph";
import {
  measuresOfRun,
  measuresOfSelection,
  momentText,
  selectionOf,
  sum,
  weightsOf,
  type Measure,
} from "../model/measures";
import type { Stacks } from "../model/stacks";
import { smallerSites } from "../model/symbols";
import { ColorKey, Flame } from "./flame";
import { FunctionPanel } from "./function";
import { Button, Section, useShared } from "./parts";
import { SearchBox } from "./search";
import { Sites, type Column } from "./sites";
import { Threads } from "./threads";
import { Timeline } from "./timeline";

/** It changes `other`. */
function both(one?: Uint8Array, other?: Uint8Array): Uint8Array | undefined {
  if (one && other) for (let row = 0; row < one.length; row++) other[row] &= one[row];
  return other ?? one;
}

interface Props {
  view: View;
  stacks: Stacks;
  /** The factor of each group, as for weightsOf. */
  signs: number[];
  measures: Measure[];
  when: string;
}

function Costs({ view, stacks, signs, measures, when }: Props): JSX.Element {
  const { page, symbols, choices, choose } = useShared();
  const groups = view.groups.length;
  const totals = measures.map((each) => each.totals.reduce((all, value, group) => all + value * signs[group], 0));
  const isUsed = (index: number): boolean => measures[index].totals.some(Boolean);
  const candidates = [choices.cost, view.first_cost].map((key) => measures.findIndex((each) => each.key === key));
  const index = [...candidates, measures.findIndex((_, each) => isUsed(each))].find((each) => each >= 0) ?? 0;
  const measure = measures[index];
  const weights = useMemo(() => weightsOf(measure, stacks, signs), [measure, signs]);
  const [shortened, lacksCallers] = useMemo(
    () => [stacks.isShortened, stacks.lacksCallers].map((rows) => sum(weights.width, rows)),
    [weights],
  );

  const picked = indexIn(choices.function, symbols.functions.length);
  const text = choices.search.trim();
  const search = useMemo((): Search | undefined => {
    if (!text && picked === undefined) return undefined;
    const frames = text
      ? symbols.matching(text)
      : Uint8Array.from(symbols.functionOf, (each) => Number(each === picked));
    return { frames, rows: stacks.rowsWith(frames) };
  }, [stacks, text, picked]);

  const bottomUp = choices.direction === "up";
  const foldsRecursion = choices.recursion === "fold";
  const foldsLibraries = choices.libraries ? choices.libraries === "fold" : symbols.languages.has("python");
  const siteKeys = page.comparison ? stacks.function : stacks.frame;
  const graph = useMemo(
    () => new Graph(stacks, stacks.folding(foldsRecursion, foldsLibraries), bottomUp, siteKeys, weights, search),
    [weights, search, bottomUp, foldsRecursion, foldsLibraries],
  );
  const zoomed: Cell = graph.cellAt(choices.zoom);
  const only = useMemo(() => both(search?.rows, zoomed.depth > 0 ? graph.rowsUnder(zoomed) : undefined), [zoomed]);
  const shownFunction = picked ?? (zoomed.depth > 0 ? symbols.functionOf[zoomed.frame] : smallerSites);

  const columns = useMemo((): Column[] => {
    const column = (each: Measure): Column => ({
      label: each.label,
      key: each.key,
      unit: each,
      values: each.values,
      signs,
    });
    const isListed = (each: Measure, at: number): boolean => at === index || (each.isCommon && isUsed(at));
    if (!page.comparison) return measures.filter(isListed).map(column);
    const side = { unit: { ...measure, signed: measure.key === "net" }, values: measure.values };
    return [
      { ...side, label: "before", signs: [1, 0] },
      { ...side, label: "after", signs: [0, 1] },
      { ...column(measure), label: "change" },
    ];
  }, [measures, index, signs]);

  const matched = useMemo(() => search && sum(weights.value, search.rows), [weights, search]);
  const thread = signs.includes(0) ? choices.thread : "";
  const zoomedName = zoomed.depth > 0 ? symbols.about(zoomed.frame).name : "";
  const scope = [
    when,
    thread && `of threads named “${thread}”`,
    zoomedName && `through ${zoomedName}`,
    search && "that match",
  ];
  const toggle = (label: string, pressed: boolean, changes: Parameters<typeof choose>[0]): JSX.Element => (
    <Button pressed={pressed} onClick={() => choose(changes)}>
      {label}
    </Button>
  );
  const layout = bottomUp ? "Each site is above its callers." : "Callers are above callees.";
  const widths = page.comparison ? " A width is the sum of both sides, and the colour shows the change." : "";
  return (
    <>
      <Section id="flame" title="Flame graph" hint={`${layout}${widths} Click a frame to zoom in and see its sites.`}>
        <div class="tabs" role="group" aria-label="Cost">
          {measures.map((each, at) => (
            <Button
              key={each.key}
              pressed={at === index}
              title={each.meaning}
              onClick={() => choose({ cost: each.key })}
            >
              <span class="name">{each.label}</span> <span class="figure">{amount(totals[at], each)}</span>
            </Button>
          ))}
        </div>
        <div class="controls">
          <span class="group">
            {toggle("Top-down", !bottomUp, { direction: "", zoom: bottomUp ? "" : choices.zoom })}
            {toggle("Bottom-up", bottomUp, { direction: "up", zoom: bottomUp ? choices.zoom : "" })}
          </span>
          <span class="group">
            {toggle("Fold recursion", foldsRecursion, { recursion: foldsRecursion ? "" : "fold" })}
            {toggle("Fold libraries", foldsLibraries, { libraries: foldsLibraries ? "show" : "fold" })}
          </span>
          <Button idle={zoomed.depth === 0 && picked === undefined} onClick={() => choose({ zoom: "", function: "" })}>
            Reset zoom
          </Button>
          <SearchBox graph={graph} isSearching={search !== undefined} />
        </div>
        <p class="status" aria-live="polite">
          <strong>{amount(totals[index], measure)}</strong>
          {page.comparison ? " is the change in" : " in all:"} {measure.meaning}
          {thread && `, of threads named “${thread}”`}.
          {matched !== undefined && (
            <strong class="matched">
              {" "}
              In stacks that match: {shortened > 0 && !measure.signed ? "at least " : ""}
              {amount(matched, measure)}
              {measure.signed ? "" : ` (${share(matched, totals[index])})`}.
            </strong>
          )}
          {lacksCallers > 0 &&
            ` For ${share(lacksCallers, graph.root.width)} of it, in small stacks, callers are left out.`}
        </p>
        {view.costs
          .find((cost) => cost.key === measure.key)
          ?.warnings.map((warning) => (
            <p class="warning">{choices.time ? `In the whole run, ${warning}` : warning}</p>
          ))}
        <Flame graph={graph} zoomed={zoomed} unit={measure} />
        <p class="line below">
          <ColorKey measure={measure} />
          {measure.command && !thread && <code class="hint command wraps">{measure.command}</code>}
        </p>
        {shownFunction > smallerSites && (
          <FunctionPanel
            {...{ stacks, weights, foldsLibraries, shortened, lacksCallers }}
            unit={measure}
            total={totals[index]}
            chosen={shownFunction}
          />
        )}
      </Section>
      <Sites
        {...{ stacks, siteKeys, only, columns, measure, weights }}
        chosen={columns.findIndex((column) => column.key === measure.key)}
        scope={`Of the stacks ${scope.filter(Boolean).join(", ")}.`}
      />
      {!page.comparison && groups > 1 && <Threads {...{ view, stacks, only, measure }} />}
    </>
  );
}

export function Explorer({ view, stacks }: { view: View; stacks: Stacks }): JSX.Element {
  const { page, choices } = useShared();
  const { chart, groups } = view;
  const signs = useMemo((): number[] => {
    if (page.comparison) return [-1, 1];
    return groups.map((name) => Number(name === choices.thread || !groups.includes(choices.thread)));
  }, [groups, choices.thread]);
  const selection = selectionOf(chart, choices.time);
  const ofRun = useMemo(() => measuresOfRun(view, stacks, page.comparison !== null), [view]);
  const measures = useMemo(
    () => (selection ? measuresOfSelection(view, stacks, selection) : ofRun),
    [view, selection?.from, selection?.to],
  );
  let when = page.comparison ? "of both recordings" : "of the whole run";
  if (selection) {
    const [from, to] = [selection.from, selection.to].map((moment) => momentText(chart, moment));
    when = selection.from === selection.to ? `at ${to}` : `from ${from} to ${to}`;
  }
  return (
    <>
      {!page.comparison && <Timeline {...{ view, stacks, signs, selection }} />}
      {measures.length > 0 && <Costs {...{ view, stacks, signs, measures, when }} />}
    </>
  );
}
