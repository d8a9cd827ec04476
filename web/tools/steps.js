// What a person does on the page, with the pointer and the keyboard. A step is NAME or NAME=VALUE.
const button = (within, name) => within.getByRole("button", { name, exact: true }).first();
const holding = (page, selector, hasText) => page.locator(selector, { hasText }).first();

/** The point of the timeline at a share of its width. */
async function onPlot(page, share) {
  await page.locator(".plot").scrollIntoViewIfNeeded();
  const box = await page.locator(".tick.size line").first().boundingBox();
  return [box.x + Number(share) * box.width, box.y - 4];
}

/** The shares of the plot's width between which its foot has the colour that the legend gives the site. */
async function layerSpan(page, site) {
  const color = await holding(page, ".legend .site", site).locator(".swatch").getAttribute("style");
  const [[left, y], [right]] = [await onPlot(page, 0), await onPlot(page, 1)];
  const shares = await page.evaluate(
    ([color, left, right, y]) =>
      Array.from({ length: 500 }, (_, step) => step / 500).filter(
        (share) => document.elementFromPoint(left + share * (right - left), y).getAttribute("style") === color,
      ),
    [color, left, right, y],
  );
  return [shares[0], shares.at(-1)];
}

const steps = {
  press: (page, name) => button(page, name).click(),
  /** The first button that has the text, within the element that a selector names: "#threads decoder". */
  within: (page, value) => holding(page, `${value.split(" ")[0]} button`, value.replace(/^\S+ /, "")).click(),
  cost: (page, name) => holding(page, "#flame .tabs .name", new RegExp(`^${name}$`)).click(),
  zoom: (page, name) =>
    page
      .locator(`.frame[aria-label^=${JSON.stringify(name)}]`)
      .first()
      .click(),
  open: (page, name) => holding(page, "#sites .opens", name).click(),
  search: (page, text) => page.getByLabel("Search", { exact: true }).fill(text),
  filter: (page, text) => page.getByLabel("Filter processes").fill(text),
  all: (page) => page.getByLabel("Process", { exact: true }).selectOption(""),
  /** In the middle of the site's layer. */
  async click(page, site) {
    const [left, right] = await layerSpan(page, site);
    await page.mouse.click(...(await onPlot(page, (left + right) / 2)));
  },
  /** Between two shares of the plot's width, or around a site's layer. */
  async drag(page, where) {
    const [from, to] = where.includes("..")
      ? where.split("..")
      : (await layerSpan(page, where)).map((share, end) => share + (end ? 0.03 : -0.03));
    await page.mouse.move(...(await onPlot(page, from)));
    await page.mouse.down();
    await page.mouse.move(...(await onPlot(page, to)), { steps: 2 });
    await page.mouse.up();
  },
  mark: (page, name) => button(page.locator(".marks"), name).click(),
  "to-mark": (page, name) => button(page.locator(".marks"), name).click({ modifiers: ["Shift"] }),
  /** Presses Tab until an element of the selector has the focus. */
  async tab(page, selector) {
    for (let presses = 0; (await page.locator(`:is(${selector}):focus`).count()) === 0; presses++) {
      if (presses === 300) throw new Error(`Tab does not reach ${selector}`);
      await page.keyboard.press("Tab");
    }
  },
  async keys(page, keys) {
    for (const key of keys.split(" ")) await page.keyboard.press(key);
  },
  type: (page, text) => page.keyboard.type(text),
  back: (page) => page.goBack(),
  reload: (page) => page.reload(),
  async width(page, width) {
    await page.setViewportSize({ width: Number(width), height: 900 });
    await page.waitForTimeout(100);
  },
  theme: (page, colorScheme) => page.emulateMedia({ colorScheme }),
  picture: (page, path) => page.screenshot({ path }),
  "whole-picture": (page, path) => page.screenshot({ path, fullPage: true }),
};

export function take(page, step) {
  const [name, ...value] = step.split("=");
  return steps[name](page, value.join("="));
}
