import type { Browser, Page } from "playwright-core";
import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { launchChromium } from "../../support/chromium.ts";

export const XSS_PAYLOAD = "<img src=x onerror=alert(1)>";
export const DESKTOP_VIEWPORT = { width: 1280, height: 720 };

export class BrowserTab {
  page!: Page;
  /** Uncaught errors, alerts, violations of the content security policy, and requests to other hosts. */
  readonly violations: string[] = [];
  private allowedHost: string | undefined;

  async open(browser: Browser): Promise<void> {
    // The browser does not know the certificate authority that the tests generate.
    const page = (this.page = await browser.newPage({ ignoreHTTPSErrors: true, timezoneId: "Asia/Kolkata" }));
    const { violations } = this;
    page.setDefaultTimeout(20_000);
    page.on("pageerror", (error) => violations.push(error.message));
    page.on("dialog", (dialog) => violations.push(`alert ${dialog.message()}`));
    page.on(
      "console",
      (message) => /Security Policy|Trusted/.test(message.text()) && violations.push(message.text()),
    );
    page.on(
      "request",
      (request) => new URL(request.url()).host === this.allowedHost || violations.push(request.url()),
    );
  }

  readonly getButton = (name: string) => this.page.getByRole("button", { name, exact: true });

  readonly waitForText = (selector: string, text: string | RegExp) =>
    this.page.locator(selector, { hasText: text }).first().waitFor();

  async openUrl(url: string): Promise<void> {
    this.allowedHost = new URL(url).host;
    await this.page.goto(url);
  }

  async signIn(token: string): Promise<void> {
    await this.page.getByLabel("Token").fill(token);
    await this.page.keyboard.press("Enter");
  }
}

/** Call it at the top of a suite. Its tests share 1 tab, because each new tab starts a renderer process. */
export function useBrowserTab(): BrowserTab {
  const tab = new BrowserTab();
  let browser: Browser | undefined;
  beforeAll(async () => tab.open((browser = await launchChromium())));
  afterEach(async () => {
    const { page, violations } = tab;
    if (page.url() !== "about:blank") {
      await page.unrouteAll({ behavior: "ignoreErrors" });
      await page.evaluate(() => sessionStorage.clear());
      await page.goto("about:blank");
      await page.setViewportSize(DESKTOP_VIEWPORT);
    }
    expect(violations.splice(0)).toEqual([]);
  });
  afterAll(() => browser?.close());
  return tab;
}
