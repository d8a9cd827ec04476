// All that the reader has chosen lives in the address after its `#`, so that Reload, Back and a copied link work.
import { useCallback, useEffect, useState } from "preact/hooks";

/** Each is empty until it is chosen. */
const blank = {
  process: "",
  cost: "",
  /** A moment, or two with `..` between them. */
  time: "",
  /** The part of the run that the timeline shows. */
  window: "",
  rss: "",
  search: "",
  thread: "",
  direction: "",
  recursion: "",
  libraries: "",
  /** The keys of the flame graph's cells, from the root down, with `.` between them. */
  zoom: "",
  function: "",
  /** The frame of the site whose row is open. */
  site: "",
  order: "",
  snapshot: "",
  processOrder: "",
  processFilter: "",
};

export type Choices = typeof blank;
/** A change that is one of many in a row, such as a typed letter, makes only one step of the history. */
export type Choose = (changes: Partial<Choices>, oneOfMany?: boolean) => void;

function read(): Choices {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(Object.keys(blank).map((key) => [key, given.get(key) ?? ""])) as Choices;
}

export function useAddress(): [Choices, Choose] {
  const [choices, setChoices] = useState(read);
  useEffect(() => addEventListener("popstate", () => setChoices(read())), []);
  const choose = useCallback<Choose>((changes, oneOfMany = false) => {
    const next = { ...read(), ...changes };
    const hash = `#${new URLSearchParams(Object.entries(next).filter(([, value]) => value)).toString()}`;
    const run = oneOfMany ? Object.keys(changes).join() : null;
    if (hash === (location.hash || "#")) return;
    history[run !== null && run === history.state ? "replaceState" : "pushState"](run, "", hash);
    setChoices(next);
  }, []);
  return [choices, choose];
}

/** The index that a choice names, if it is one below `size`. */
export function indexIn(choice: string, size: number): number | undefined {
  return /^\d+$/.test(choice) && Number(choice) < size ? Number(choice) : undefined;
}
