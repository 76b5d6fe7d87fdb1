/** Tests the built page in Chromium, against a real cluster that requires tokens. */
import type { Page } from "playwright-core";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { systemRuntime } from "../../../core/runtime.ts";
import { defineEntity } from "../../../entity/index.ts";
import { startCluster, useSharedCluster } from "../../harness/in-process-cluster.ts";
import { hasChromium } from "../../support/chromium.ts";
import { freezeReportsWhen } from "../../support/freeze-reports.ts";
import { waitUntil } from "../../support/wait-until.ts";
import { useBrowserTab, XSS_PAYLOAD } from "./browser-tab.ts";
import { expectReadableLayout } from "./readable-layout.ts";

const ADMIN_TOKEN = "admin-token-0123456789";
const CLIENT_TOKEN = "client-token-0123456789";
const tokens = `peer peer-token-0123456789\nadmin ${ADMIN_TOKEN}\nclient ${CLIENT_TOKEN}`;

const note = defineEntity({
  name: "note",
  initial: () => ({ text: "" }),
  commands: {
    setText(ctx, text: string) {
      ctx.state.text = text;
    },
    scheduleTimer(ctx, name: string) {
      ctx.schedule(name, { method: "setText", input: "", afterMs: 3_600_000 });
    },
    sendFailingCommand(ctx, message: string) {
      ctx.send(line, { order: "o", line: 1 }).throwError(message);
    },
  },
  queries: { getText: (ctx) => ctx.state.text },
});
const line = defineEntity({
  name: "line",
  id: ["order", "line"],
  initial: () => ({ quantity: 0 }),
  commands: {
    addQuantity: (ctx, count: number) => (ctx.state.quantity += count),
    throwError(_, message: string) {
      throw new Error(message);
    },
  },
});

describe.skipIf(!hasChromium("the dashboard's browser tests"))("the dashboard", () => {
  let routerClockOffsetMs = 0;
  const runtime = { ...systemRuntime, now: () => systemRuntime.now() + routerClockOffsetMs };
  const cluster = useSharedCluster({
    entities: [note, line],
    nodeCount: 3,
    overrideEnvironment: (_environment, server) => (server === "router-2" ? { runtime } : {}),
  });
  let httpAddress: string;
  let page: Page;
  const tab = useBrowserTab();
  const { getButton, waitForText } = tab;

  beforeAll(async () => {
    httpAddress = (await cluster.addRouter({ http: "127.0.0.1:0", tokens })).httpAddress!;
    await callAdmin("pause");
    page = tab.page;
  });

  const postJson = (path: string, token: string, input = {}) =>
    fetch(`http://${httpAddress}/${path}`, {
      method: "POST",
      headers: { authorization: `Bearer ${token}` },
      body: JSON.stringify(input),
    });

  async function callAdmin(operation: string, input = {}) {
    const response = await postJson(`v1/admin/${operation}`, ADMIN_TOKEN, input);
    expect(response.status).toBe(200);
    return response.json();
  }

  const openDashboard = (host = httpAddress) => tab.openUrl(`http://${host}/`);

  async function openDashboardAsAdmin() {
    await openDashboard();
    await tab.signIn(ADMIN_TOKEN);
    await waitForText("h2", "Nodes");
  }

  test("is served with a strict content security policy, and with its libraries' licences", async () => {
    const { headers } = await fetch(`http://${httpAddress}/`);
    expect(headers.get("content-security-policy")).toMatch(/^default-src 'none'.*frame-ancestors 'none'/);
    expect(headers.get("content-security-policy")).not.toContain("unsafe");
    const licences = await (await fetch(`http://${httpAddress}/dashboard/licences.txt`)).text();
    expect(licences).toMatch(/^preact\n\nThe MIT License/m);
    expect(licences).toMatch(/^uplot\n\nThe MIT License/m);
  });

  test("shows no cluster data without the admin permission, or after signing out", async () => {
    await openDashboard();
    await tab.signIn(CLIENT_TOKEN);
    await waitForText("[role=alert]", "admin");
    expect(await page.textContent("body")).not.toContain("node-1");
    await tab.signIn(ADMIN_TOKEN);
    await waitForText("td", "node-1");
    await getButton("Sign out").click();
    await waitForText("[role=status]", "Signed out");
    expect(await page.textContent("body")).not.toContain("node-1");
    expect(await page.evaluate(() => sessionStorage.length)).toBe(0);
  });

  test("shows a new hot entity with its id as plain text, and applies a rebalance", async () => {
    await openDashboardAsAdmin();
    expect(await page.locator(".finding").count()).toBe(0);
    const queryNote = (id: string) =>
      cluster.client
        .entity(note, id)
        .getText()
        .catch(() => {});
    let coldCallCount = 0;
    const trafficTimer = setInterval(() => {
      for (let count = 0; count < 10; count++) void queryNote(XSS_PAYLOAD);
      for (let count = 0; count < 20; count++) void queryNote(`cold-${coldCallCount++ % 200}`);
    }, 50);
    onTestFinished(() => clearInterval(trafficTimer));
    // The rebalance plan depends on the reports, so no node's report may lag far behind that of the hot entity's node.
    await freezeReportsWhen(
      cluster,
      ["node-1", "node-2", "node-3"],
      ({ findings, entities, nodes }) =>
        findings.some(({ kind, traffic }) => kind === "hot-entity" && traffic === "read-heavy") &&
        nodes.every(({ callsPerSecond }) => callsPerSecond > 0.4 * entities[0].callsPerSecond),
    );
    clearInterval(trafficTimer);

    await waitForText(".finding .subject", `note ${XSS_PAYLOAD}`);
    expect(await page.locator(".finding", { hasText: XSS_PAYLOAD }).textContent()).toMatch(
      /hot entity.*Declare cache/,
    );
    await waitForText("[aria-label='Hottest entities'] tbody tr:first-child", XSS_PAYLOAD);
    await waitForText(".finding-marker", XSS_PAYLOAD);
    const entityTable = page.getByRole("table", { name: "Hottest entities" });
    await entityTable.getByText("Wait p99").click();
    await waitForText("th[aria-sort]", "Wait p99");
    const waitsMs = (await entityTable.locator("td[data-label='Wait p99']").allTextContents()).map(
      (text) => (Number.parseFloat(text.replace(",", "")) || 0) * (text.endsWith(" s") ? 1000 : 1),
    );
    expect(waitsMs).toHaveLength(10);
    expect(waitsMs).toEqual(waitsMs.toSorted((a, b) => b - a));
    expect(await page.locator("main img").count()).toBe(0);
    await expectReadableLayout(page, "hot-entity");

    const initialStatus = await cluster.getStatus();
    const { node: initialOwner } = await cluster.locateEntity(note, XSS_PAYLOAD);
    await page.locator("header").getByText("Rebalance…").click();
    await waitForText("dialog td", initialOwner!);
    expect((await cluster.getStatus()).tableVersion).toBe(initialStatus.tableVersion);
    await getButton("Rebalance now").click();
    await waitForText("dialog", "Done.");
    // The plan may move the hot entity itself. In either case, its owner's share of the ring has decreased.
    const { node: owner } = await cluster.locateEntity(note, XSS_PAYLOAD);
    const getRingShare = (status) => status.nodes.find(({ name }) => name === owner).ringShare;
    expect(getRingShare(await cluster.getStatus())).toBeLessThan(getRingShare(initialStatus));
    await waitForText(".ring-chart", "recently moved");
    await waitForText("td", "operator: rebalance");
  });

  test("shows an entity's owner, state, timers and dead letters as plain text, and isolates it", async () => {
    const entity = cluster.client.entity(note, XSS_PAYLOAD);
    await Promise.all([
      entity.setText(XSS_PAYLOAD),
      entity.scheduleTimer(XSS_PAYLOAD),
      entity.sendFailingCommand(XSS_PAYLOAD),
    ]);
    await cluster.client.entity(line, { order: "o", line: 1 }).addQuantity(7);
    await waitUntil(
      async () => (await callAdmin("inspect", { type: "note", id: XSS_PAYLOAD })).deadLetters.length,
    );
    await openDashboardAsAdmin();
    await page.getByPlaceholder("order").fill("o");
    await page.getByPlaceholder("line").fill("1");
    await page.keyboard.press("Enter");
    await waitForText("dialog pre", '"quantity": 7');
    await page.keyboard.press("Escape");

    await page.getByLabel("Entity type").selectOption("note");
    await page.getByLabel("Entity id").fill(XSS_PAYLOAD);
    await page.keyboard.press("Enter");
    for (const selector of ["h2", "pre", "[aria-label=Timers]", "[aria-label='Dead letters']"])
      await waitForText(`dialog ${selector}`, XSS_PAYLOAD);
    await waitForText("dialog dd", (await cluster.locateEntity(note, XSS_PAYLOAD)).node!);
    expect(await page.locator("dialog img").count()).toBe(0);

    await page.locator("dialog").getByText("Isolate…").click();
    await getButton("Isolate now").click();
    await waitForText("dialog", "Done.");
    const { pin, node } = await cluster.locateEntity(note, XSS_PAYLOAD);
    expect(pin).toBe(node);
  });

  test("drains a node by keyboard, and only after confirmation", async () => {
    await openDashboardAsAdmin();
    await getButton("Drain node-2").press("Enter");
    await getButton("Drain now").waitFor();
    await page.keyboard.press("Enter");
    await page.locator("dialog").waitFor({ state: "detached" });
    expect((await cluster.getStatus()).drained).toEqual([]);

    await page.keyboard.press("Enter");
    await getButton("Drain now").press("Enter");
    await waitForText("dialog", "Done.");
    expect((await cluster.getStatus()).nodes.find(({ name }) => name === "node-2")).toMatchObject({
      shards: 0,
    });
    await waitForText("td .tag", "drained");
  });

  test("charts the load history from before it was opened, which requires the admin permission", async () => {
    expect((await postJson("dashboard/trail", CLIENT_TOKEN)).status).toBe(403);
    await waitUntil(async () => (await (await postJson("dashboard/trail", ADMIN_TOKEN)).json()).length);
    // The page computes a sample's time from its age, so the time is late by the response's latency.
    routerClockOffsetMs += 60_000;
    const openedAt = Date.now();
    await openDashboardAsAdmin();
    const chartStart = await page.locator(".charts time").getAttribute("datetime");
    expect(Date.parse(chartStart!)).toBeLessThan(openedAt);
  });

  test("reports a cluster with no nodes, and a router that has stopped", async () => {
    const emptyCluster = await startCluster({ entities: [note], nodeCount: 0, routerCount: 0 });
    const router = await emptyCluster.addRouter({ http: "127.0.0.1:0" });
    await openDashboard(router.httpAddress!);
    await waitForText("h2", "No node is running");
    await emptyCluster.addNode();
    await waitForText("h2", "Idle");
    await router.stop();
    await waitForText("[role=alert]", "Showing data from");
    await expect.poll(() => page.title(), { timeout: 20_000 }).toContain("Disconnected");
  });
});
