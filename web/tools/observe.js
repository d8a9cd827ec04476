// What the page shows. These functions run in the browser.

export function observe() {
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const text = (element) => element?.innerText?.replace(/\s+/g, " ").trim() ?? element?.textContent ?? "";
  const texts = (selector) => all(selector).map(text);
  const one = (selector) => text(document.querySelector(selector));
  const pairs = (selector, key, value) =>
    Object.fromEntries(all(selector).map((each) => [text(each.querySelector(key)), text(each.querySelector(value))]));
  const whole = document.querySelector(".frame")?.getBoundingClientRect().width;
  const headings = texts("#sites th");
  return {
    address: location.hash,
    title: one("h1"),
    verdict: one("#verdict"),
    tone: document.querySelector("#verdict").classList[1],
    totals: pairs(".totals > div", "dt", "dd"),
    compared: texts("#compared tbody tr"),
    findings: texts("#findings li"),
    legend: texts(".legend li"),
    ticks: { time: texts(".tick.time"), size: texts(".tick.size") },
    costs: pairs("#flame .tabs button", ".name", ".figure"),
    status: one("#flame .status"),
    warnings: texts("#flame .warning"),
    command: one("#flame .command"),
    detail: one("#flame .detail"),
    matches: one("#flame .matches"),
    frames: all(".frame").map((frame) => ({
      name: frame.ariaLabel,
      depth: frame.ariaLevel - 1,
      width: frame.getBoundingClientRect().width / whole,
      kind: [...frame.classList].slice(1).join(" "),
      title: frame.title,
    })),
    function: { total: one("#function .total"), callers: texts(".callers tr"), callees: texts(".callees tr") },
    sites: all("#sites tr.site").map((row) => ({
      ...Object.fromEntries(all("td", row).map((cell, column) => [headings[column], text(cell)])),
      name: text(row.querySelector(".name")),
      location: text(row.querySelector(".location")),
      value: text(row.querySelector('td[style*="--share"]')),
    })),
    stack: texts("#sites .stack li"),
    source: texts("#sites .source .current"),
    threads: pairs("#threads tr", "button", ".number"),
    leaks: one("#leaks"),
    growth: texts("#growth .grows"),
    retainers: texts("#retainers tr"),
    snapshot: one('#resident [aria-pressed="true"]'),
    resident: one("#resident"),
    causal: texts("#causal .tree"),
    processes: texts("#processes tbody .command"),
    left_out: texts("#left-out li"),
    images: all("img").length,
    focus: document.activeElement.id || document.activeElement.ariaLabel || text(document.activeElement).slice(0, 40),
    overflows: document.documentElement.scrollWidth > document.documentElement.clientWidth,
  };
}

/** The lowest contrast of any text with its background, as WCAG 2 defines it. */
export function lowestContrast() {
  const luminance = (color) => {
    const channels = color.match(/[\d.]+/g).map((value) => value / 255);
    const [red, green, blue] = channels.map((value) =>
      value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4,
    );
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const background = (element) => {
    const color = getComputedStyle(element).backgroundColor;
    return color === "rgba(0, 0, 0, 0)" ? background(element.parentElement) : color;
  };
  let lowest = { ratio: Infinity };
  for (const element of document.querySelectorAll("body > div *:not(option)")) {
    if (![...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim())) continue;
    const style = getComputedStyle(element);
    const colors = [element instanceof SVGElement ? style.fill : style.color, background(element)];
    const [darker, lighter] = colors.map(luminance).sort((a, b) => a - b);
    const ratio = (lighter + 0.05) / (darker + 0.05);
    if (ratio < lowest.ratio) lowest = { ratio, text: element.textContent, colors };
  }
  return lowest;
}
