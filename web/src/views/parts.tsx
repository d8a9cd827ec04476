// Small pieces that several sections use. Preact writes strings only as text, so no name can turn into markup.
import { createContext, type ComponentChildren, type JSX, type RefObject } from "preact";
import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Choices, Choose } from "../address";
import type { Page } from "../data";
import { count } from "../format";
import type { Symbols } from "../model/symbols";

export interface Shared {
  page: Page;
  symbols: Symbols;
  choices: Choices;
  choose: Choose;
}

export const SharedContext = createContext<Shared>(undefined as never);

export function useShared(): Shared {
  return useContext(SharedContext);
}

/** The width of the element that gets the reference; 0 until it is laid out. */
export function useWidth(): [RefObject<HTMLDivElement>, number] {
  const watched = useRef<HTMLDivElement>(null);
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const measure = (): void => setWidth(watched.current?.clientWidth ?? 0);
    // Drawing changes the height, which an observer may not do to its own element.
    const observer = new ResizeObserver(() => requestAnimationFrame(measure));
    if (watched.current) observer.observe(watched.current);
    measure();
    return () => observer.disconnect();
  }, []);
  return [watched, width];
}

/** Moves the focus too, so that the keyboard goes on from there. */
export function goTo(id: string): void {
  const section = document.getElementById(id);
  section?.focus({ preventScroll: true });
  section?.scrollIntoView();
}

export function Section(props: {
  id: string;
  title: string;
  hint?: string;
  children?: ComponentChildren;
}): JSX.Element {
  return (
    <section id={props.id} tabIndex={-1} aria-label={props.title}>
      <div class="heading">
        <h2>{props.title}</h2>
        <p class="hint">{props.hint}</p>
      </div>
      {props.children}
    </section>
  );
}

/** One that has nothing to do only says so: a disabled button would drop the focus. */
export function Button(props: {
  onClick: () => void;
  idle?: boolean;
  pressed?: boolean;
  title?: string;
  class?: string;
  children: ComponentChildren;
}): JSX.Element {
  const { onClick, idle, pressed, ...rest } = props;
  return <button {...rest} aria-disabled={idle} aria-pressed={pressed} onClick={() => idle || onClick()} />;
}

/** A frame's function, with its file and line. Both are whole under the pointer. */
export function Place({ frame }: { frame: number }): JSX.Element {
  const { symbols } = useShared();
  const { name, language } = symbols.about(frame);
  return (
    <span class="place" title={symbols.title(frame)}>
      {language !== "native" && <span class={`badge ${language}`}>{language === "python" ? "py" : "jit"}</span>}
      <span class="code name">{name}</span>{" "}
      <span class={symbols.line(frame) === 0 ? "hint location module" : "hint location"}>
        {symbols.location(frame)}
      </span>
    </span>
  );
}

/** The cost over the whole run. */
export function byCost(cost: string): () => Partial<Choices> {
  return () => ({ cost, time: "", thread: "" });
}

/** A Place that leads to its site in the graph and the table. `where` chooses a cost or a time at which it shows. */
export function SiteLink({ frame, where }: { frame: number; where: () => Partial<Choices> }): JSX.Element {
  const { choose } = useShared();
  const show = (): void => {
    choose({ direction: "up", zoom: String(frame), site: String(frame), search: "", function: "", ...where() });
    goTo("flame");
  };
  return (
    <Button class="link" onClick={show}>
      <Place frame={frame} />
    </Button>
  );
}

/** The lines around a site, if the page has them. */
export function Source({ frame }: { frame: number }): JSX.Element | null {
  const { page, symbols } = useShared();
  const excerpt = page.sources.find((each) => each.frame === frame);
  if (!excerpt) return null;
  return (
    <figure class="source">
      <figcaption class="hint">{excerpt.path}</figcaption>
      <pre class="code" tabIndex={0}>
        {excerpt.lines.map((line, index) => (
          <span class={excerpt.first_line + index === symbols.line(frame) ? "current" : ""}>
            <span class="line-number">{excerpt.first_line + index} </span>
            {line}
            {"\n"}
          </span>
        ))}
      </pre>
    </figure>
  );
}

/** How many of a list to show, and the button that shows more. That stays, to keep the focus. */
export function useMore(first: number, all: number): [number, JSX.Element | null] {
  const [limit, setLimit] = useState(first);
  const button = (
    <Button class="more" onClick={() => setLimit(limit < all ? limit * 4 : first)}>
      {limit < all ? `Show more (${count(all - limit)} left)` : "Show fewer"}
    </Button>
  );
  return [limit, all > first ? button : null];
}

export function SortHeading(props: {
  order: "ascending" | "descending" | undefined;
  class: string;
  onClick: () => void;
  children: ComponentChildren;
}): JSX.Element {
  return (
    <th class={props.class} aria-sort={props.order}>
      <Button class="plain" onClick={props.onClick}>
        {props.children}
      </Button>
    </th>
  );
}

/** For a cell, which then shows a bar behind its figure. */
export function barOf(part: number, whole: number): string {
  return `--share: ${String(whole === 0 ? 0 : Math.abs((100 * part) / whole))}%`;
}
