import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

const CHROMIUM_PATH = (process.env.PATH ?? "")
  .split(delimiter)
  .flatMap((directory) => ["chromium", "chromium-browser"].map((name) => join(directory, name)))
  .find((path) => existsSync(path));

/** If Chromium is missing, prints that `suite` is skipped, or throws under CI. */
export function hasChromium(suite: string): boolean {
  if (CHROMIUM_PATH) return true;
  const advice = "To run them, put chromium on PATH; on Debian, `apt-get install chromium`.";
  if (process.env.CI === "true") throw new Error(`CI may not skip ${suite}. ${advice}`);
  // Vitest may drop the console output of a file whose tests are all skipped.
  process.stderr.write(`Skipping ${suite}. ${advice}\n`);
  return false;
}

/** Playwright's own flags turn off the browser's background requests. */
export function launchChromium() {
  return chromium.launch({ executablePath: CHROMIUM_PATH, args: ["--disable-gpu", "--disable-quic"] });
}
