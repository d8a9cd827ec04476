// The table of call sites: every measure of the stacks that the graph shows, and for an open row its costliest stack.
import { Fragment, type JSX } from "preact";
import { useMemo } from "preact/hooks";
import { amount, share, type Unit } from "../format";
import type { Measure, Weights } from "../model/measures";
import type { Stacks } from "../model/stacks";
import { barOf, Button, goTo, Place, Section, SortHeading, Source, useMore, useShared } from "./parts";

export interface Column {
  label: string;
  unit: Unit;
  values: Float64Array;
  /** A factor for each group, as for weightsOf. */
  signs: number[];
  /** The cost that a click on its heading chooses. */
  key?: string;
}

interface Props {
  stacks: Stacks;
  /** By node, as for a Graph. */
  siteKeys: Int32Array;
  /** The rows that count. All if there is none. */
  only?: Uint8Array;
  /** In words. */
  scope: string;
  columns: Column[];
  chosen: number;
  measure: Measure;
  weights: Weights;
}

interface Site {
  key: number;
  frame: number;
  values: number[];
}

function sitesOf({ stacks, siteKeys, only, columns }: Props): Site[] {
  const { functionOf } = stacks.symbols;
  const keys = siteKeys === stacks.frame ? stacks.siteFrame : stacks.siteFrame.map((frame) => functionOf[frame]);
  const frames = new Int32Array(functionOf.length).fill(-1);
  for (let row = 0; row < keys.length; row++) frames[keys[row]] = stacks.siteFrame[row];
  const sums = columns.map(({ values, signs }) => {
    const byKey = new Float64Array(frames.length);
    for (let row = 0; row < keys.length; row++) {
      if (values[row] !== 0 && (!only || only[row])) byKey[keys[row]] += values[row] * signs[stacks.group[row]];
    }
    return byKey;
  });
  const sites: Site[] = [];
  frames.forEach((frame, key) => frame >= 0 && sites.push({ key, frame, values: sums.map((byKey) => byKey[key]) }));
  return sites;
}

function CostliestStack({ site, value, ...props }: Props & { site: Site; value: number }): JSX.Element {
  const { symbols, choose } = useShared();
  const { stacks, siteKeys, only, weights, measure } = props;
  const row = useMemo(() => {
    // A shortened stack is several in one, so it says less, and comes last.
    const rank = (each: number): number => weights.width[each] / (stacks.lacksCallers[each] ? 1e18 : 1);
    let best = -1;
    for (let each = 0; each < stacks.site.length; each++) {
      if (siteKeys[stacks.site[each]] !== site.key || (only && !only[each])) continue;
      if (best < 0 || rank(each) > rank(best)) best = each;
    }
    return best;
  }, [site, weights, only]);
  const frames: number[] = [];
  for (let node = stacks.site[row]; node > 0; node = stacks.caller[node]) frames.push(stacks.frame[node]);
  const [limit, more] = useMore(12, frames.length - 1);
  const showFunction = (frame: number): void => {
    choose({ function: String(symbols.functionOf[frame]), zoom: "", search: "" });
    goTo("flame");
  };
  return (
    <>
      <p class="hint">
        Its costliest stack by {measure.label} has {amount(weights.value[row], measure)}
        {measure.signed ? "" : ` (${share(weights.value[row], value)})`}, and comes from:
      </p>
      <ol class="stack">
        {frames.slice(1, limit + 1).map((frame) => (
          <li class={symbols.about(frame).is_library ? "library" : ""}>
            <Button class="plain" onClick={() => showFunction(frame)}>
              <Place frame={frame} />
            </Button>
          </li>
        ))}
      </ol>
      {more}
    </>
  );
}

export function Sites(props: Props): JSX.Element {
  const { page, symbols, choices, choose } = useShared();
  const { columns, chosen, stacks, only } = props;
  const byName = choices.order === "name";
  const sites = useMemo(() => {
    const found = sitesOf(props).filter((site) => site.values[chosen] !== 0);
    const changed = new Map(page.comparison?.changed_frames.map((frame) => [symbols.functionOf[frame], frame]));
    for (const site of found) site.frame = changed.get(site.key) ?? site.frame;
    const name = (site: Site): string => `${symbols.about(site.frame).name} ${symbols.location(site.frame)}`;
    const order = (a: Site, b: Site): number => (name(a) < name(b) ? -1 : 1);
    return found.sort((a, b) => (byName ? 0 : Math.abs(b.values[chosen]) - Math.abs(a.values[chosen])) || order(a, b));
  }, [stacks, only, columns, chosen, byName]);
  const [limit, more] = useMore(20, sites.length);
  const total = sites.reduce((sum, site) => sum + Math.abs(site.values[chosen]), 0);
  const kind = (index: number): string => (index === chosen ? "number" : "number optional");
  const showCallers = (site: Site): void => {
    choose({ direction: "up", zoom: String(site.key) });
    goTo("flame");
  };

  return (
    <Section
      id="sites"
      title="Call sites"
      hint={`${props.scope} Click one for ${page.comparison ? "its callers" : "its stack"}.`}
    >
      <table>
        <thead>
          <tr>
            <SortHeading
              class=""
              order={byName ? "ascending" : undefined}
              onClick={() => choose({ order: byName ? "" : "name" })}
            >
              {page.comparison ? "function" : "site"}
            </SortHeading>
            {columns.map(({ label, key }, index) =>
              key ? (
                <SortHeading
                  key={label}
                  class={kind(index)}
                  order={index === chosen && !byName ? "descending" : undefined}
                  onClick={() => choose({ cost: key, order: "" })}
                >
                  {label}
                </SortHeading>
              ) : (
                <th class={kind(index)}>{label}</th>
              ),
            )}
          </tr>
        </thead>
        <tbody>
          {sites.slice(0, limit).map((site) => {
            const isOpen = choices.site === String(site.key);
            return (
              <Fragment key={site.key}>
                <tr class="site">
                  <td class="wide">
                    <button
                      class="plain opens"
                      aria-expanded={isOpen}
                      onClick={() => choose({ site: isOpen ? "" : String(site.key) })}
                    >
                      <Place frame={site.frame} />
                    </button>
                  </td>
                  {site.values.map((value, index) => (
                    <td class={kind(index)} style={index === chosen ? barOf(value, total) : ""}>
                      {value === 0 ? <span class="hint">–</span> : amount(value, columns[index].unit)}
                    </td>
                  ))}
                </tr>
                {isOpen && (
                  <tr class="opened">
                    <td class="wide" colSpan={columns.length + 1}>
                      <p class="hint wraps">{symbols.title(site.frame).replace("\n", ", ")}</p>
                      <Source frame={site.frame} />
                      {!page.comparison && <CostliestStack {...props} site={site} value={site.values[chosen]} />}
                      <Button onClick={() => showCallers(site)}>Show all its callers</Button>
                    </td>
                  </tr>
                )}
              </Fragment>
            );
          })}
        </tbody>
      </table>
      {sites.length === 0 && <p class="empty">{page.comparison ? "No function changed." : "No site has this cost."}</p>}
      {more}
    </Section>
  );
}
