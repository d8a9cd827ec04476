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

/** Calls `use` once the flame graph is drawn, with the page and with what the page has done so far. */
export async function visit(file, options, use) {
  const args = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"];
  const browser = await chromium.launch({ executablePath: findChromium(), args });
  try {
    const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, ...options });
    page.setDefaultTimeout(60_000);
    const url = pathToFileURL(file).href;
    const seen = { errors: [], requests: [] };
    page.on("console", (message) => message.type() === "error" && seen.errors.push(message.text()));
    page.on("pageerror", (error) => seen.errors.push(error.message));
    page.on("request", (request) => request.url() !== url && seen.requests.push(request.url()));
    await page.goto(url);
    const drawn = await page.waitForFunction(() => {
      const waiting =
        document.querySelector("#flame") && !document.querySelector("#flame .frame div:not(:empty), #flame .empty");
      return !waiting && performance.now();
    });
    seen.ready_ms = await drawn.jsonValue();
    await use(page, seen);
  } finally {
    await browser.close();
  }
}
