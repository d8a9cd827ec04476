// Where resident memory is: a bar of the parts, and under each part its largest causes.
import type { Resident } from "./data";
import { clipped, element, section } from "./dom";
import { bytes, share } from "./format";

function colored(className: string, part: number): HTMLElement {
  const made = element("span", className);
  made.style.background = `var(--part-${String(part)}, var(--muted))`;
  return made;
}

/** A part's colour is its place in `names`, so that it is the same in every snapshot. */
function snapshotView(snapshot: Resident, names: string[]): HTMLElement {
  const bar = element("div", "stacked");
  const rows = snapshot.parts.map((part) => {
    const index = names.indexOf(part.name);
    const slice = colored("", index);
    slice.style.flexGrow = String(Math.max(part.bytes, 0));
    slice.title = `${part.name}: ${bytes(part.bytes)}`;
    bar.append(slice);
    const figures = [
      element("span", "number", bytes(part.bytes)),
      element("span", "number hint", share(part.bytes, snapshot.rss_bytes)),
    ];
    const line = element("span", "figures", colored("swatch", index), clipped("", part.name), ...figures);
    if (part.causes.length === 0) return element("div", "leaf", line);
    const causes = part.causes.map((cause) => {
      return element("li", "figures", clipped("code", cause.name), element("span", "number", bytes(cause.bytes)));
    });
    return element("details", "", element("summary", "", line), element("ol", "", ...causes));
  });
  const title = element("h3", "", `${snapshot.title}: ${bytes(snapshot.rss_bytes)}`);
  return element("div", "", title, bar, ...rows, element("p", "hint", snapshot.remark));
}

export function residentSection(snapshots: Resident[]): HTMLElement {
  if (snapshots.length === 0) {
    return section("resident", "Resident memory", "This recording holds no snapshot of this process's pages.");
  }
  const names = [...new Set(snapshots.flatMap((snapshot) => snapshot.parts.map((part) => part.name)))];
  const columns = element("div", "columns", ...snapshots.map((snapshot) => snapshotView(snapshot, names)));
  return section("resident", "Resident memory", "The parts add up to RSS. Click one for its largest causes.", columns);
}
