// Numbers as people read them.

export function count(value: number): string {
  return value.toLocaleString("en-US");
}

// As in the text reports, a tie goes to the even digit. toFixed would round it up.
const tenths = new Intl.NumberFormat("en-US", {
  minimumFractionDigits: 1,
  maximumFractionDigits: 1,
  roundingMode: "halfEven",
  useGrouping: false,
});

export function bytes(value: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let scaled = value;
  let unit = 0;
  for (; Math.abs(scaled) >= 1023.95 && unit < units.length - 1; unit++) scaled /= 1024;
  return `${unit === 0 ? scaled.toFixed(0) : tenths.format(scaled)} ${units[unit] ?? ""}`;
}

export function duration(ns: number): string {
  if (ns < 1e6) return `${(ns / 1e3).toFixed(0)} µs`;
  if (ns < 1e9) return `${(ns / 1e6).toFixed(1)} ms`;
  return `${(ns / 1e9).toFixed(2)} s`;
}

/** For an axis, whose figures are round: "8 MiB" for "8.0 MiB". */
export function trimmed(figure: string): string {
  return figure.replace(/\.0+ |(\.\d*[1-9])0+ /, "$1 ");
}

/** The short and the whole form of a name. */
export function forms(name: string): [string, string] {
  const [short = "", whole = short] = name.split("\n");
  return [short, whole];
}

export function share(part: number, whole: number): string {
  return `${(whole === 0 ? 0 : (100 * part) / whole).toFixed(1)}%`;
}

export function amount(value: number, cost: { in_bytes: boolean }): string {
  return cost.in_bytes ? bytes(value) : count(value);
}
