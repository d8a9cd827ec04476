// Lays out the page, and unpacks the view of the process that the address names.
import { render, type JSX } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { useAddress } from "./address";
import { unpack, type Page, type Process, type View } from "./data";
import { Stacks } from "./model/stacks";
import { Symbols } from "./model/symbols";
import { Growth, Leaks, Retainers } from "./views/answers";
import { Explorer } from "./views/explorer";
import { Causal, Resident } from "./views/pages";
import { Button, goTo, Section, SharedContext } from "./views/parts";
import { Processes, ProcessPicker } from "./views/processes";
import { ComparedTotals, Findings, Tiles, Verdict } from "./views/summary";
import "./page.css";

interface Unpacked {
  /** None for all processes together. */
  process?: Process;
  view: View;
  stacks: Stacks;
}

function Sections({ page, processes, shown }: { page: Page; processes: Process[]; shown: Unpacked }): JSX.Element {
  const { process, view, stacks } = shown;
  const { answers, pages } = view;
  const totals = process?.totals ?? page.totals;
  const whose = !process && page.packed_views.length > 1 ? `Of the largest process, pid ${String(pages.pid)}. ` : "";
  const leftOut = [...view.left_out, ...page.left_out];
  return (
    <>
      {page.comparison ? <ComparedTotals comparison={page.comparison} /> : <Tiles totals={totals} />}
      <Findings view={view} totals={totals} whose={whose} />
      <Explorer view={view} stacks={stacks} />
      {!page.comparison && (
        <>
          {totals.heap && <Leaks answers={answers} totals={totals} />}
          {totals.heap && <Growth answers={answers} totals={totals} />}
          {totals.heap && <Retainers answers={answers} />}
          <Resident pages={pages} whose={whose} />
          {totals.heap && <Causal pages={pages} whose={whose} />}
          {processes.length > 1 && <Processes processes={processes} shown={process} />}
        </>
      )}
      <Section id="left-out" title="Left out" hint={leftOut.length === 0 ? "Nothing." : ""}>
        <ul>
          {leftOut.map((item) => (
            <li>{item}</li>
          ))}
        </ul>
      </Section>
    </>
  );
}

function App({ page, symbols, processes }: { page: Page; symbols: Symbols; processes: Process[] }): JSX.Element {
  const [choices, choose] = useAddress();
  const [shown, setShown] = useState<Unpacked>();
  const [sections, setSections] = useState<[id: string, title: string][]>([]);
  const wanted = processes.find((each) => each.id === choices.process && each.totals.view !== null);
  useLayoutEffect(() => {
    let isWanted = true;
    void unpack(page.packed_views[(wanted ?? page).totals.view ?? 0]).then((view) => {
      if (isWanted) setShown({ process: wanted, view, stacks: new Stacks(view.stacks, symbols) });
    });
    return () => (isWanted = false);
  }, [wanted]);
  useLayoutEffect(() => {
    setSections([...document.querySelectorAll("section[tabindex]")].map((each) => [each.id, each.ariaLabel ?? ""]));
  }, [shown]);

  return (
    <SharedContext.Provider value={{ page, symbols, choices, choose }}>
      <header>
        <h1>
          <span class="brand">tinyprof</span>{" "}
          <span class="code" title={page.command}>
            {page.comparison ? "diff" : page.command}
          </span>
        </h1>
        <nav aria-label="Sections">
          {sections.map(([id, title]) => (
            <Button key={id} class="link" onClick={() => goTo(id)}>
              {title}
            </Button>
          ))}
        </nav>
        <Verdict />
        {page.packed_views.length > 1 && <ProcessPicker processes={processes} shown={wanted} />}
      </header>
      <main aria-busy={!shown || shown.process !== wanted}>
        {shown && <Sections page={page} processes={processes} shown={shown} />}
      </main>
      <footer class="hint">tinyprof {page.version}</footer>
    </SharedContext.Provider>
  );
}

async function start(): Promise<void> {
  const page = JSON.parse(document.getElementById("recording")?.textContent ?? "") as Page;
  document.title = `${page.command} · tinyprof`;
  const [symbols, processes] = await Promise.all([unpack(page.packed_symbols), unpack(page.packed_processes)]);
  const holder = document.body.appendChild(document.createElement("div"));
  render(<App page={page} symbols={new Symbols(symbols)} processes={processes} />, holder);
}

start().catch((error: unknown) => {
  document.body.textContent = `This file is damaged, or the browser is older than 2023: ${String(error)}`;
});
