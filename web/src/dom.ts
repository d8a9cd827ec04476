// Builds elements. Strings only ever become text nodes, so no name from a recording can turn into markup.
import { forms } from "./format";

export type Content = Node | string;

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className = "",
  ...content: Content[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...content);
  return made;
}

export function button(className: string, label: string, onClick: () => void): HTMLButtonElement {
  const made = element("button", className, label);
  made.addEventListener("click", onClick);
  return made;
}

export function section(id: string, title: string, hint: string, ...content: Content[]): HTMLElement {
  const made = element("section", "", element("div", "heading", element("h2", "", title), element("p", "hint", hint)));
  made.id = id;
  made.append(...content);
  return made;
}

/** One line that is cut short to fit, and whole under the pointer. */
export function clipped(className: string, text: string): HTMLElement {
  const [short, whole] = forms(text);
  const made = element("span", `clipped ${className}`, short);
  made.title = whole;
  return made;
}

export function list(items: string[]): HTMLElement {
  return element("ul", "", ...items.map((item) => element("li", "", item)));
}

/** Calls back with the element's width when it is first laid out, and whenever that changes. */
export function onWidth(watched: HTMLElement, callback: (width: number) => void): void {
  let width = 0;
  new ResizeObserver(() => {
    if (watched.clientWidth === width || watched.clientWidth === 0) return;
    width = watched.clientWidth;
    // Drawing changes the height, which an observer may not do to its own element.
    setTimeout(() => callback(width));
  }).observe(watched);
}
