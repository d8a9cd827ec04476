// The search's field, and the buttons that go from one match to the next.
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Graph } from "../model/graph";
import { Button, useShared } from "./parts";

const maxMatches = 500;

/** Zooms to each match in turn, the largest first. */
export function SearchBox({ graph, isSearching }: { graph: Graph; isSearching: boolean }): JSX.Element {
  const { choices, choose } = useShared();
  const [found, setFound] = useState<{ graph: Graph; paths: string[] }>();
  const paths = found?.graph === graph ? found.paths : undefined;
  const jump = (step: number): void => {
    const all = paths ?? [];
    if (!paths) for (const cell of graph.matches()) if (all.push(cell.path()) === maxMatches) break;
    setFound({ graph, paths: all });
    const current = all.indexOf(choices.zoom);
    if (all.length > 0) choose({ zoom: all.at(current < 0 ? Math.min(step, 0) : (current + step) % all.length) });
  };
  const place = (paths?.indexOf(choices.zoom) ?? 0) + 1;
  return (
    <span class="group search">
      <input
        type="search"
        aria-label="Search"
        placeholder="Function, or file:line"
        value={choices.search}
        onInput={(event) => choose({ search: event.currentTarget.value, zoom: "", function: "" }, true)}
        onKeyDown={(event) => event.key === "Enter" && isSearching && jump(event.shiftKey ? -1 : 1)}
      />
      <Button idle={!isSearching} onClick={() => jump(-1)} title="The previous match">
        Previous
      </Button>
      <Button idle={!isSearching} onClick={() => jump(1)} title="Zoom to each match, the largest first">
        Next
      </Button>
      <span class="hint matches" aria-live="polite">
        {paths?.length === 0 && "None is drawn in this view"}
        {paths &&
          place > 0 &&
          `${String(place)} of ${String(paths.length)}${paths.length === maxMatches ? " largest" : ""}`}
      </span>
    </span>
  );
}
