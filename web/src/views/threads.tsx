// The chosen cost by the name of the thread that allocated.
import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import type { View } from "../data";
import { amount } from "../format";
import { groupTotals, type Measure } from "../model/measures";
import type { Stacks } from "../model/stacks";
import { barOf, Button, Section, useMore, useShared } from "./parts";

interface Props {
  view: View;
  stacks: Stacks;
  only?: Uint8Array;
  measure: Measure;
}

export function Threads({ view, stacks, only, measure }: Props): JSX.Element {
  const { choices, choose } = useShared();
  const totals = useMemo(() => groupTotals(measure.values, stacks, view.groups.length, only), [measure, only]);
  const rows = view.groups.map((name, group) => ({ name, value: totals[group] }));
  rows.sort((a, b) => Math.abs(b.value) - Math.abs(a.value));
  const whole = totals.reduce((all, value) => all + Math.abs(value), 0);
  const [limit, more] = useMore(10, rows.length);
  const hint = `By name, and by ${measure.label}. Click one to keep only its share, and again for all.`;
  return (
    <Section id="threads" title="Threads" hint={hint}>
      <table class="narrow">
        {rows
          .filter(({ name }, rank) => rank < limit || name === choices.thread)
          .map(({ name, value }) => (
            <tr key={name}>
              <td class="wide">
                <Button
                  class="link code"
                  pressed={name === choices.thread}
                  onClick={() => choose({ thread: name === choices.thread ? "" : name })}
                >
                  {name}
                </Button>
              </td>
              <td class="number" style={barOf(value, whole)}>
                {amount(value, measure)}
              </td>
            </tr>
          ))}
      </table>
      {more}
    </Section>
  );
}
