// All that the reader has chosen lives in the address after its `#`, so that Reload, Back and a copied link work.
import { useState } from "preact/hooks";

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

function hashOf(choices: Choices): string {
  return `#${new URLSearchParams(Object.entries(choices).filter(([, value]) => value)).toString()}`;
}

/** Browsers refuse more than about 20 changes of the history in a second, and a key that is held repeats faster. */
const replaceAfterMs = 100;

class Address {
  choices = read();
  /** The keys of the last change, if it was one of many. */
  private run = "";
  private timer?: number;

  constructor(private readonly changed: (choices: Choices) => void) {
    addEventListener("popstate", () => {
      this.cancel();
      this.run = "";
      changed((this.choices = read()));
    });
  }

  readonly choose: Choose = (changes, oneOfMany = false) => {
    const next = { ...this.choices, ...changes };
    if (hashOf(next) === hashOf(this.choices)) return;
    const run = oneOfMany ? Object.keys(changes).join() : "";
    if (run && run === this.run) {
      this.timer ??= setTimeout(() => this.replace(), replaceAfterMs);
    } else {
      if (this.timer !== undefined) this.replace();
      history.pushState(null, "", hashOf(next));
    }
    this.run = run;
    this.changed((this.choices = next));
  };

  private replace(): void {
    this.cancel();
    history.replaceState(null, "", hashOf(this.choices));
  }

  private cancel(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }
}

export function useAddress(): [Choices, Choose] {
  const [choices, setChoices] = useState(read);
  const [address] = useState(() => new Address(setChoices));
  return [choices, address.choose];
}

/** The index that a choice names, if it is one below `size`. */
export function indexIn(choice: string, size: number): number | undefined {
  return /^\d+$/.test(choice) && Number(choice) < size ? Number(choice) : undefined;
}
