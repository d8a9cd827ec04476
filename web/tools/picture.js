// node picture.js PAGE.html OUT.png [light|dark] [HEIGHT] [WIDTH]
// Takes a picture of the page, all of it without a HEIGHT, and prints how long it took to be ready.
import { visit } from "./browser.js";

const [file, path, colorScheme = "light", height, width = 1280] = process.argv.slice(2);
const viewport = { width: Number(width), height: Number(height || 900) };
await visit(file, { colorScheme, viewport }, async (page, seen) => {
  await page.screenshot({ path, fullPage: !height });
  console.log(JSON.stringify(seen));
});
