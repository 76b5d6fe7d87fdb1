import { join } from "node:path";
import type { Page } from "playwright-core";
import { expect } from "vitest";
import { DESKTOP_VIEWPORT } from "./browser-tab.ts";

const PHONE_VIEWPORT = { width: 375, height: 720 };

/** Runs in the page. Describes each element that cuts its content off, and each word that is broken across lines. */
function listLayoutFaults(): string[] {
  // Only a longer run of characters, such as a hash, may be broken.
  const maxWordLength = 24;
  const root = [...document.querySelectorAll("dialog")].at(-1) ?? document.documentElement;
  const faults = [root, ...root.querySelectorAll(".panel, .table-container, td, td *, dd")]
    .filter(({ scrollWidth, clientWidth }) => clientWidth > 0 && scrollWidth > clientWidth + 1)
    .map(({ localName, textContent }) => `${localName} is cut off: ${textContent.slice(0, 60)}`);
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const range = document.createRange();
  for (let node; (node = walker.nextNode());) {
    for (const { 0: word, index } of node.textContent!.matchAll(/[^\s(-]+/g)) {
      if (word.length > maxWordLength || !/^[\w,.]+$/.test(word)) continue;
      range.setStart(node, index);
      range.setEnd(node, index + word.length);
      // A styled first letter has its own rectangle on the same line.
      const rectangles = [...range.getClientRects()];
      if (rectangles.some(({ top }) => top >= rectangles[0].top + rectangles[0].height / 2))
        faults.push(`the word ${word} is broken`);
    }
  }
  return faults;
}

/**
 * Checks the page, or its topmost dialog, at the widths of a phone and a desktop. If `DASHBOARD_SCREENSHOTS` names a
 * directory, it also saves a screenshot at each.
 */
export async function expectReadableLayout(page: Page, viewName: string): Promise<void> {
  const directory = process.env.DASHBOARD_SCREENSHOTS;
  for (const { width, height } of [PHONE_VIEWPORT, DESKTOP_VIEWPORT]) {
    await page.setViewportSize({ width, height: directory ? 2 * height : height });
    if (directory) {
      const fullPage = (await page.locator("dialog").count()) === 0;
      await page.screenshot({ path: join(directory, `${viewName}-${width}.png`), fullPage });
    }
    // The charts follow a resize in the next frame.
    await expect
      .poll(() => page.evaluate(listLayoutFaults), { timeout: 20_000, message: `${viewName} at ${width} px` })
      .toEqual([]);
  }
  await page.setViewportSize(DESKTOP_VIEWPORT);
}
