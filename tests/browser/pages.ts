// A tab of the real Chromium, for the bridge's own pages.
import { execFileSync } from "node:child_process";
import { chromium, type BrowserContextOptions, type Page } from "playwright-core";
import type { Owner } from "../support/scratch.ts";

export async function openTab(owner: Owner, options: BrowserContextOptions = {}): Promise<Page> {
  const browser = await chromium.launch({ executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim() });
  owner.after(() => browser.close());
  const context = await browser.newContext(options);
  // A provider's own pages name a font elsewhere.
  await context.route((url) => !["127.0.0.1", "localhost"].includes(url.hostname), (route) => route.abort());
  return context.newPage();
}

export const PHONE: BrowserContextOptions = { viewport: { width: 360, height: 740 }, colorScheme: "dark" };

export const fitsItsWidth = (page: Page): Promise<boolean> => page.evaluate("document.documentElement.scrollWidth <= innerWidth");
