// Opens an exported page in the system's Chromium: the one that $CHROMIUM names, or else the one on PATH.
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

function findChromium() {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const onPath = names.flatMap((name) => process.env.PATH.split(delimiter).map((folder) => join(folder, name)));
  const found = process.env.CHROMIUM ?? onPath.find(existsSync);
  if (!found) throw new Error("no chromium on PATH; install it, or set CHROMIUM");
  return found;
}

/** Waits until the page has unpacked its view and painted it, and gives the page's clock then. */
export async function painted(page) {
  await page.waitForSelector('main[aria-busy="false"]');
  return page.evaluate(
    () => new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now())))),
  );
}

/** Calls `use` once the page is drawn, with the page and with what it has done so far. */
export async function visit(file, options, use) {
  const args = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"];
  const browser = await chromium.launch({ executablePath: findChromium(), args });
  try {
    const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, ...options });
    page.setDefaultTimeout(20_000);
    const url = pathToFileURL(file).href;
    const seen = { errors: [], requests: [] };
    page.on("console", (message) => message.type() === "error" && seen.errors.push(message.text()));
    page.on("pageerror", (error) => seen.errors.push(error.message));
    page.on("request", (request) => request.url().split("#")[0] !== url && seen.requests.push(request.url()));
    await page.goto(url);
    seen.ready_ms = await painted(page);
    await use(page, seen);
  } finally {
    await browser.close();
  }
}
