// node exercise.js PAGE.html STEP...
// Uses the page as a person would, and prints as JSON what it shows at first and after each step. A step is
// cost=KEY, zoom=FUNCTION, search=TEXT, sort=HEADING, process=TEXT or press=BUTTON.
import { visit } from "./browser.js";

const actions = {
  cost: (page, name) => page.locator(".tabs").getByRole("button", { name, exact: true }).click(),
  zoom: (page, name) =>
    page
      .locator(`.frame[name^=${JSON.stringify(name)}] rect`)
      .first()
      .click(),
  search: (page, text) => page.getByRole("searchbox").fill(text),
  sort: (page, name) => page.locator("#sites th").getByRole("button", { name }).click(),
  process: (page, name) => page.locator("#processes").getByRole("button", { name }).last().click(),
  press: (page, name) => page.getByRole("button", { name }).click(),
};

function observe() {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((found) => found.textContent);
  const frames = all(".frame");
  const whole = Number(frames[0]?.getAttribute("width"));
  return {
    first: document.body.innerText.split("\n").filter(Boolean).slice(0, 3).join(" "),
    totals: texts(".totals > div"),
    series: texts("#timeline .u-label"),
    status: texts("#flame .status")[0],
    widths: Object.fromEntries(
      frames.map((frame) => [frame.getAttribute("name"), frame.getAttribute("width") / whole]),
    ),
    matched: all('.frame rect[fill="var(--match)"]').map((rect) => rect.parentNode.getAttribute("name")),
    sites: texts("#sites summary .code"),
    whole_names: all("#sites summary .code").map((site) => site.title),
    resident: texts("#resident :is(summary, .leaf)"),
    causal: texts("#causal .tree"),
    processes: texts("#processes tbody .code"),
    left_out: texts("#left-out li"),
    images: all("img").length,
  };
}

const [file, ...steps] = process.argv.slice(2);
await visit(file, {}, async (page, seen) => {
  const views = [await page.evaluate(observe)];
  for (const step of steps) {
    const [action, ...value] = step.split("=");
    await actions[action](page, value.join("="));
    await page.mouse.move(0, 0);
    await page.waitForSelector("#flame :is(.frame, .empty)");
    views.push(await page.evaluate(observe));
  }
  console.log(JSON.stringify({ ...seen, views }));
});
