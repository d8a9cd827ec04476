// Causal trees: the calls that a site's own calls led to, down to the kernel.
import type { CausalCall, CausalTree } from "./data";
import { clipped, element, section } from "./dom";
import { bytes, count } from "./format";

function callView(call: CausalCall): HTMLElement {
  const figures = element(
    "span",
    "hint",
    ` ${count(call.count)} ${call.count === 1 ? "call" : "calls"}, ${bytes(call.bytes)}`,
  );
  const item = element("li", "", element("span", `call ${call.layer}`, call.call), figures);
  if (call.children.length > 0) item.append(element("ul", "", ...call.children.map(callView)));
  return item;
}

export function causalSection(trees: CausalTree[], strings: string[]): HTMLElement {
  if (trees.length === 0) return section("causal", "Causal trees", "No recorded call of this process led to another.");
  const views = trees.map((tree) => {
    const place = element(
      "span",
      "place",
      clipped("code", strings[tree.function] ?? ""),
      clipped("hint", strings[tree.location] ?? ""),
    );
    const example = element("p", "hint", `Largest: operation ${String(tree.example_operation)}`);
    return element("div", "tree", place, element("ul", "", callView(tree.root)), example);
  });
  const hint = "The calls that led to others, by site, those that took most from the kernel first.";
  return section("causal", "Causal trees", hint, element("div", "columns", ...views));
}
