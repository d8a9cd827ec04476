// node exercise.js PAGE.html STEP...
// Uses the page as a person would, and prints as JSON what it shows at first and after each step. steps.js has the
// steps. Each view also tells how long the page took, from the step's last input until it had painted the result.
import { painted, visit } from "./browser.js";
import { lowestContrast, observe } from "./observe.js";
import { take } from "./steps.js";

function timeInputs() {
  const start = (event) =>
    requestAnimationFrame(() => setTimeout(() => (window.redrawMs = performance.now() - event.timeStamp)));
  for (const kind of ["pointerup", "click", "input", "keydown"]) addEventListener(kind, start, true);
}

const [file, ...steps] = process.argv.slice(2);
await visit(file, {}, async (page, seen) => {
  await page.evaluate(timeInputs);
  const look = async () => ({
    redraw_ms: await page.evaluate(() => window.redrawMs),
    ...(await page.evaluate(observe)),
    contrast: await page.evaluate(lowestContrast),
  });
  const views = [await look()];
  for (const step of steps) {
    await take(page, step);
    await painted(page);
    await page.mouse.move(0, 0);
    views.push(await look());
  }
  console.log(JSON.stringify({ ...seen, views }));
});
