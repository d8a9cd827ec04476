// One function's total, with its callers, its lines and its callees.
import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import { amount, share, type Unit } from "../format";
import { costsOfFunction, type Shares } from "../model/functions";
import type { Weights } from "../model/measures";
import type { Stacks } from "../model/stacks";
import { smallerSites } from "../model/symbols";
import { barOf, Button, Place, useMore, useShared } from "./parts";

interface ListProps {
  title: string;
  none: string;
  shares: Shares;
  total: number;
  unit: Unit;
  pick: (frame: number) => void;
}

function List({ title, none, shares, total, unit, pick }: ListProps): JSX.Element {
  const [limit, more] = useMore(6, shares.length);
  return (
    <div class={title.toLowerCase()}>
      <h4>{title}</h4>
      <table>
        {shares.slice(0, limit).map(([frame, value]) => (
          <tr>
            <td class="wide">
              {frame < 0 ? (
                <span class="hint">{none}</span>
              ) : (
                <Button class="link" idle={frame <= smallerSites} onClick={() => pick(frame)}>
                  <Place frame={frame} />
                </Button>
              )}
            </td>
            <td class="number" style={barOf(value, total)}>
              {amount(value, unit)}
            </td>
          </tr>
        ))}
      </table>
      {more}
    </div>
  );
}

interface Props {
  stacks: Stacks;
  weights: Weights;
  unit: Unit;
  total: number;
  chosen: number;
  foldsLibraries: boolean;
  /** How much is in the rows that Stacks marks so. The function may have been cut out of them. */
  shortened: number;
  lacksCallers: number;
}

export function FunctionPanel(props: Props): JSX.Element {
  const { stacks, weights, unit, total, chosen, foldsLibraries } = props;
  const { page, symbols, choose } = useShared();
  const about = symbols.functions[chosen];
  const byLine = !page.comparison; // Lines move from one build to the next.
  const folds = foldsLibraries && !about.is_library;
  const costs = useMemo(
    () => costsOfFunction(stacks, stacks.folding(false, folds), weights, chosen, byLine),
    [stacks, weights, chosen, folds],
  );
  const show = (changes: { function: string; search: string }): void => {
    choose({ ...changes, zoom: "" });
    document.getElementById("function")?.focus({ preventScroll: true });
  };
  const pick = (frame: number): void => show({ function: String(symbols.functionOf[frame]), search: "" });
  const find = (frame: number): void =>
    show({ function: String(chosen), search: `${about.name} ${symbols.location(frame)}` });
  const mayBeBelowSites = about.is_library || about.name.includes("+0x");
  const isLowerBound = !unit.signed && (mayBeBelowSites ? props.shortened : props.lacksCallers) > 0;
  const common = { total: costs.total, unit, pick };
  return (
    <div id="function" tabIndex={-1}>
      <h3 class="code wraps">{about.whole || about.name}</h3>
      <p class="line">
        <span class="total">
          {isLowerBound ? "At least " : ""}
          <strong>{amount(costs.total, unit)}</strong>
          {unit.signed ? "" : ` (${share(costs.total, total)})`} in all its stacks, and {amount(costs.asSite, unit)} as
          their site.
        </span>
        <Button class="link" onClick={() => show({ function: String(chosen), search: "" })}>
          Find it everywhere
        </Button>
      </p>
      <div class="columns">
        <List title="Callers" none="None: the stack starts here" shares={costs.callers} {...common} />
        {byLine && <List title="Lines" none="" shares={costs.lines} {...common} pick={find} />}
        <List title="Callees" none="The allocator" shares={costs.callees} {...common} />
      </div>
    </div>
  );
}
