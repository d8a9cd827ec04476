// Numbers as people read them.

const grouped = new Intl.NumberFormat("en-US");

export function count(value: number): string {
  return grouped.format(value);
}

// As in the text reports, a tie goes to the even digit. toFixed would round it up.
const tenths = new Intl.NumberFormat("en-US", {
  minimumFractionDigits: 1,
  maximumFractionDigits: 1,
  roundingMode: "halfEven",
  useGrouping: false,
});

const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];

function scaled(value: number): [figure: number, unit: string] {
  let unit = 0;
  while (Math.abs(value) / 1024 ** unit >= 1023.95 && unit < units.length - 1) unit++;
  return [value / 1024 ** unit, units[unit]];
}

export function bytes(value: number): string {
  const [figure, unit] = scaled(value);
  return `${unit === "B" ? figure.toFixed(0) : tenths.format(figure)} ${unit}`;
}

/** For an axis, whose figures are round: "8 MiB", "1.25 GiB". */
export function roundBytes(value: number): string {
  return scaled(value).join(" ");
}

function decimal(value: number, digits: number): string {
  return String(Number(value.toFixed(Math.min(Math.max(digits, 0), 9))));
}

/** With as many digits as tell apart two times that are `resolution` apart. */
export function duration(ns: number, resolution = ns / 200 || 1): string {
  const digits = (unit: number): number => Math.ceil(Math.log10(unit / resolution) - 1e-9);
  if (ns < 1e9) return `${decimal(ns / 1e6, digits(1e6))} ms`;
  const seconds = Number(decimal(ns / 1e9, digits(1e9)));
  if (seconds < 120) return `${String(seconds)} s`;
  const parts = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60, Number(decimal(seconds % 60, digits(1e9)))];
  return parts.flatMap((part, index) => (part === 0 ? [] : [`${String(part)}${"hms"[index]}`])).join(" ");
}

/** As the command line and the page's address take it. */
export function exactTime(ns: number): string {
  return `${decimal(ns / 1e6, 6)}ms`;
}

const nsPerUnit: Record<string, number> = { ns: 1, us: 1e3, ms: 1e6, s: 1e9, m: 6e10, min: 6e10, h: 36e11, d: 864e11 };

/** "250ms", "1.5 s", "1h 30m"; a bare number is seconds. */
export function parseTime(text: string): number | undefined {
  const joined = text.replace(/\s/g, "").replace("µ", "u").toLowerCase();
  const parts = [...joined.matchAll(/(\d+\.?\d*|\.\d+)(ns|us|ms|min|[smhd]|$)/gy)];
  if (parts.length === 0 || parts.map(([part]) => part).join("") !== joined) return undefined;
  return Math.round(parts.reduce((sum, [, figure, unit]) => sum + Number(figure) * nsPerUnit[unit || "s"], 0));
}

export function share(part: number, whole: number): string {
  const percent = whole === 0 ? 0 : (100 * part) / whole;
  return percent > 0 && percent < 0.05 ? "<0.1%" : `${percent.toFixed(1)}%`;
}

export interface Unit {
  inBytes: boolean;
  estimated: boolean;
  /** It is a change, and so has a sign. */
  signed: boolean;
}

export function amount(value: number, unit: Unit): string {
  const sign = value < 0 ? "-" : unit.signed && value > 0 ? "+" : "";
  return `${unit.estimated ? "≈ " : ""}${sign}${(unit.inBytes ? bytes : count)(Math.abs(value))}`;
}

export function plural(number: number, noun: string): string {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}
