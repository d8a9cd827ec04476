// Draws a Graph, a row for each depth, and moves through it by pointer and by keyboard.
import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import { amount, share, type Unit } from "../format";
import type { Cell, Graph } from "../model/graph";
import type { Measure } from "../model/measures";
import { smallerSites, type Symbols } from "../model/symbols";
import { useShared, useWidth } from "./parts";

const rowHeight = 20;
const rowsAtOnce = 24;
const leastPixels = 2;
/** Finding what lies below the narrowest cells would take most of the time, and show nothing that can be read. */
const leastPixelsToExpand = 5;
const labelPixels = 24;
const letterPixels = 7;
const sureSites = 20;

interface Box {
  cell: Cell;
  /** These two are shares of the graph's width. */
  left: number;
  width: number;
}

/** The zoomed cell's ancestors, and `depth` rows from it on. */
function layOut(graph: Graph, zoomed: Cell, pixels: number, depth: number): Box[][] {
  const rows = zoomed.lineage().map((cell) => [{ cell, left: 0, width: 1 }]);
  while (rows.length < zoomed.depth + depth) {
    const row: Box[] = [];
    for (const above of rows[rows.length - 1]) {
      if (above.width * pixels < leastPixelsToExpand) continue;
      let left = above.left;
      for (const [rank, cell] of graph.childrenOf(above.cell).entries()) {
        const width = cell.width / zoomed.width;
        if (width * pixels < leastPixels && !(graph.bottomUp && cell.depth === 1 && rank < sureSites)) break;
        row.push({ cell, left, width });
        left += width;
      }
    }
    if (row.length === 0) break;
    rows.push(row);
  }
  return rows;
}

/** The end of a name tells most, so where it does not fit, its outer scopes go. */
function fitted(name: string, letters: number): string {
  const rest = name.replace(/^\w+(<\.\.\.>)?::/, "");
  return rest === name || name.split("(")[0].length <= letters ? name : fitted(rest, letters);
}

/** A class, and the variables that it takes its colour from. */
function paintByKind(cell: Cell, symbols: Symbols, unit: Unit): [string, string] {
  if (unit.signed) {
    const change = (2 * Math.abs(cell.value)) / (cell.width + Math.abs(cell.value)); // Of the larger side.
    return [cell.value > 0 ? "grew" : cell.value < 0 ? "shrank" : "same", `--change:${Math.sqrt(change).toFixed(2)}`];
  }
  if (cell.depth === 0) return ["same", ""];
  if (cell.frame <= smallerSites) return ["cut", ""];
  const { language, is_library } = symbols.about(cell.frame);
  return [
    `${language}${is_library ? " library" : ""}`,
    `--shade:${String((symbols.functionOf[cell.frame] * 17) % 32)}`,
  ];
}

/** Where only some lines of a cell match, that share of it is marked. */
function paint(cell: Cell, symbols: Symbols, unit: Unit, isSliver: boolean): [string, string] {
  if (cell.isMatch && (isSliver || cell.matchedWidth === cell.width)) return ["match", ""];
  const [kind, color] = paintByKind(cell, symbols, unit);
  if (!cell.isMatch) return [kind, color];
  return [`${kind} partial-match`, `${color};--matched:${String((100 * cell.matchedWidth) / cell.width)}%`];
}

export function ColorKey({ measure }: { measure: Measure }): JSX.Element {
  const { languages } = useShared().symbols;
  const kinds = measure.signed
    ? { grew: "grew", same: "same", shrank: "shrank" }
    : {
        ...(languages.has("python") && { python: "Python" }),
        ...(languages.has("generated") && { generated: "generated code" }),
        native: languages.size > 1 ? "native code" : "the program",
        "native library": "libraries and wrappers",
      };
  return (
    <span class="color-key hint">
      {Object.entries(kinds).map(([kind, name]) => (
        <span>
          <span class={`swatch ${kind}`} /> {name}
        </span>
      ))}
    </span>
  );
}

interface Props {
  graph: Graph;
  zoomed: Cell;
  unit: Measure;
}

export function Flame({ graph, zoomed, unit }: Props): JSX.Element {
  const { page, symbols, choose } = useShared();
  const [holder, pixels] = useWidth();
  const [deepest, setDeepest] = useState({ zoomed, depth: rowsAtOnce });
  const [pointed, setPointed] = useState<Cell>();
  const [moved, setMoved] = useState<Cell>();
  const depth = deepest.zoomed === zoomed ? deepest.depth : rowsAtOnce;
  const rows = useMemo(() => layOut(graph, zoomed, pixels, depth), [graph, zoomed, pixels, depth]);
  const boxOf = (cell?: Cell): Box | undefined => rows.at(cell?.depth ?? 0)?.find((box) => box.cell === cell);
  const cursor = boxOf(moved) ?? rows[zoomed.depth][0];

  const figures = (cell: Cell): string => {
    const value = amount(cell.value, unit);
    if (!page.comparison) return unit.signed ? value : `${value} (${share(cell.width, graph.root.width)})`;
    const sides = [-1, 1].map((sign) => amount((cell.width + sign * cell.value) / 2, { ...unit, signed: false }));
    return unit.key === "net" ? value : `${value} (${sides.join(" → ")})`;
  };
  const otherLines = (cell: Cell): string =>
    cell.hasOtherLines && symbols.line(cell.frame) > 0 ? " and other lines" : "";
  const describe = (cell: Cell): string =>
    `${figures(cell)}  ${cell.depth === 0 ? "all" : symbols.title(cell.frame).replace("\n", "  ")}${otherLines(cell)}`;
  const style = ({ cell, left, width }: Box): string =>
    `left:${String(100 * left)}%;width:${String(100 * width)}%;top:${String(cell.depth * rowHeight)}px;`;
  const zoom = (cell: Cell): void => {
    setMoved(cell);
    choose({ zoom: cell.path(), function: "" });
  };

  const cells = useMemo(() => {
    const slivers = new Map<string, string>(); // The outlines of each colour. An element for each would be slow.
    const frames = rows.flatMap((row, level) =>
      row.flatMap((box) => {
        const room = box.width * pixels;
        const [kind, color] = paint(box.cell, symbols, unit, room < labelPixels);
        if (room < labelPixels && level !== zoomed.depth + 1) {
          const [x, width] = [box.left * pixels, room - 0.5].map((length) => length.toFixed(1));
          const outline = `M${x},${String(level * rowHeight)}h${width}v${String(rowHeight - 1)}h-${width}z`;
          slivers.set(`${kind}|${color}`, (slivers.get(`${kind}|${color}`) ?? "") + outline);
          return [];
        }
        const name = level === 0 ? "all" : symbols.about(box.cell.frame).name;
        return (
          <div
            class={`frame ${kind}${level < zoomed.depth ? " above" : ""}`}
            style={style(box) + color}
            role="treeitem"
            aria-level={level + 1}
            aria-label={name}
            title={describe(box.cell)}
          >
            {room >= labelPixels && fitted(name, room / letterPixels)}
            {room > letterPixels * name.length + 40 && level > 0 && (
              <span> {symbols.location(box.cell.frame) + otherLines(box.cell)}</span>
            )}
          </div>
        );
      }),
    );
    return (
      <>
        <svg class="slivers" aria-hidden="true">
          {[...slivers].map(([colors, outlines]) => (
            <path class={colors.split("|")[0]} style={colors.split("|")[1]} d={outlines} />
          ))}
        </svg>
        {frames}
      </>
    );
  }, [rows, unit]);
  const cellAt = ({ currentTarget: view, clientX, clientY }: JSX.TargetedMouseEvent<HTMLElement>): Cell | undefined => {
    const corner = view.getBoundingClientRect();
    const x = (clientX - corner.left) / pixels;
    const row = rows.at(Math.max(Math.floor((clientY - corner.top + view.scrollTop) / rowHeight), 0));
    return row?.findLast((box) => box.left <= x && x < box.left + Math.max(box.width, 1 / pixels))?.cell;
  };

  useLayoutEffect(() => holder.current?.scrollTo(0, (zoomed.depth - 3) * rowHeight), [zoomed.path()]);
  const goDeeper = (level: number): void => {
    if (rows.length === zoomed.depth + depth && level > rows.length - 4)
      setDeepest({ zoomed, depth: depth + rowsAtOnce });
  };
  const press = (event: KeyboardEvent): void => {
    const { cell } = cursor;
    const beside = (offset: number): Cell | undefined =>
      rows[cell.depth][rows[cell.depth].indexOf(cursor) + offset]?.cell;
    const moves: Record<string, () => Cell | undefined> = {
      ArrowUp: () => cell.parent,
      ArrowDown: () => rows.at(cell.depth + 1)?.find((box) => box.cell.parent === cell)?.cell,
      ArrowLeft: () => beside(-1),
      ArrowRight: () => beside(1),
    };
    if (event.ctrlKey || event.altKey || event.metaKey) return;
    if (event.key in moves) {
      const next = moves[event.key]() ?? cell;
      const view = holder.current;
      const top = next.depth * rowHeight;
      view?.scrollTo(0, Math.min(Math.max(view.scrollTop, top + 2 * rowHeight - view.clientHeight), top));
      setMoved(next);
      setPointed(undefined);
    } else if (event.key === "Enter" || event.key === " ") zoom(cell);
    else if (event.key === "Backspace") zoom(zoomed.parent ?? zoomed);
    else if (event.key === "Escape") zoom(graph.root);
    else return;
    event.preventDefault();
  };

  return (
    <>
      <p class="detail code">{describe((boxOf(pointed) ?? cursor).cell)}</p>
      <div
        ref={holder}
        class="flame"
        tabIndex={0}
        role="tree"
        aria-label="Flame graph. The arrow keys move, Enter zooms in, and Backspace or Escape zooms out."
        aria-activedescendant="cursor"
        onKeyDown={press}
        onScroll={({ currentTarget: view }) => goDeeper((view.scrollTop + view.clientHeight) / rowHeight)}
        onMouseMove={(event) => setPointed(cellAt(event))}
        onMouseLeave={() => setPointed(undefined)}
        onClick={(event) => zoom(cellAt(event) ?? zoomed)}
      >
        {graph.root.width === 0 ? (
          <p class="empty">No stack has this cost.</p>
        ) : (
          <div class="rows" style={{ height: rows.length * rowHeight }}>
            {pixels > 0 && cells}
            <div id="cursor" role="treeitem" aria-label={describe(cursor.cell)} style={style(cursor)} />
          </div>
        )}
      </div>
    </>
  );
}
