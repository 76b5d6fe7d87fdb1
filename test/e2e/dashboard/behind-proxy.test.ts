/** Tests the page as it is deployed: over TLS, through nginx, to 2 routers that require tokens, on PostgreSQL. */
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { InProcessCluster } from "../../harness/in-process-cluster.ts";
import { createToken, TOKEN_BY_ROLE, TOKEN_LIST } from "../../support/auth-tokens.ts";
import { createCertificateAuthority } from "../../support/certificates.ts";
import { hasChromium } from "../../support/chromium.ts";
import { createArray } from "../../support/create-array.ts";
import { hasNginx, startTlsLoadBalancer } from "../../support/nginx.ts";
import { isPostgresAvailable, startPostgres } from "../../support/postgres.ts";
import { waitUntil } from "../../support/wait-until.ts";
import { useBrowserTab, XSS_PAYLOAD } from "./browser-tab.ts";
import { expectReadableLayout } from "./readable-layout.ts";
import { account, chargeCard, checkout, checkoutCode, mailbox, mailServer, session } from "./shop.ts";

const NODE_NAMES = ["x1k2p", "q8w7z", "m4n5b"].map((suffix) => `shardling-node-7d9f8b6c5d-${suffix}`);
const OPERATOR_TOKEN = createToken();
const LONG_ID = `tenant/${"0123456789abcdef".repeat(12)}`;
const HOSTILE_ID = `${XSS_PAYLOAD} \u202eשלום 🎟️`;
/** In the time zone of the browser. */
const DATE_TIME = String.raw`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d GMT\+5:30`;

const canRun = hasChromium("the dashboard's tests behind a proxy") && hasNginx() && isPostgresAvailable;

describe.runIf(canRun)("the dashboard behind a proxy", () => {
  const { issueCertificate } = createCertificateAuthority("dashboard");
  const cluster = new InProcessCluster();
  const resources = new AsyncDisposableStack();
  let url: string;

  beforeAll(async () => {
    const postgres = resources.adopt(await startPostgres(), (server) => server.stop());
    resources.defer(() => cluster.stop());
    const entities = [account, session, mailbox, chargeCard, checkout];
    await cluster.start({
      security: { tokens: `${TOKEN_LIST}\nclient,admin ${OPERATOR_TOKEN}` },
      entities,
      storeUrl: postgres.url,
      nodeCount: 0,
      routerCount: 0,
    });
    for (const [index, name] of NODE_NAMES.entries())
      await cluster.addNode({
        name,
        hostLabel: `ip-10-0-${index}-17.eu-west-1.compute.internal`,
        zone: `eu-west-1${"abc"[index]}`,
      });
    for (const suffix of ["h6j7k", "t2y3u"])
      await cluster.addRouter({
        name: `shardling-router-5c8b7d6f4e-${suffix}`,
        http: "127.0.0.1:0",
        hostLabel: "gateway",
      });
    await cluster.runAdminOperation("pause");
    cluster.client = await cluster.connect({ token: TOKEN_BY_ROLE.client });
    const upstreamAddresses = cluster.routers.map((router) => router.httpAddress!);
    url = `https://${resources.use(await startTlsLoadBalancer(upstreamAddresses, issueCertificate())).address}/`;
  });
  afterAll(() => resources.disposeAsync());
  const tab = useBrowserTab();
  const { getButton, waitForText } = tab;

  async function openDashboard(fragment = "", token = TOKEN_BY_ROLE.admin) {
    await tab.openUrl(url + fragment);
    await tab.signIn(token);
    await getButton("Sign out").waitFor();
    return tab.page;
  }

  async function lookUpEntity(type: string, id: string) {
    await tab.page.getByLabel("Entity type").selectOption(type);
    await tab.page.getByLabel("Entity id").fill(id);
    await tab.page.keyboard.press("Enter");
    await waitForText("dialog h3", "State");
  }

  /** Queries each of `ids` 10 times a second until the test ends. The caller may change `ids`. */
  function startTraffic(ids: string[]): void {
    const queryAccounts = () => {
      for (const id of ids)
        void cluster.client
          .entity(account, id)
          .getBalance()
          .catch(() => {});
    };
    const timer = setInterval(queryAccounts, 100);
    onTestFinished(() => clearInterval(timer));
  }

  async function closeDialog() {
    const dialogs = tab.page.locator("dialog");
    const lastDialog = dialogs.nth((await dialogs.count()) - 1);
    await tab.page.keyboard.press("Escape");
    await lastDialog.waitFor({ state: "detached" });
  }

  const countDeadLetters = async () =>
    (await cluster.runAdminOperation("listDeadLetters")).deadLetters.length;
  const getRowTexts = async (label: string) =>
    (await tab.page.locator(`[aria-label='${label}'] tbody tr`).allInnerTexts()).map((text) =>
      text.replace(/\s+/g, " ").trim(),
    );
  const getFocusedText = () => tab.page.locator(":focus").textContent();

  test.for([account, session])(
    "shows the number, argument and time zone of the timers, tasks and dead letters of type $name",
    async (type) => {
      const entity = cluster.client.entity(type, HOSTILE_ID);
      await entity.scheduleInterest(XSS_PAYLOAD);
      await entity.enqueueCharge(XSS_PAYLOAD);
      await entity.sendConfirmation({ subject: XSS_PAYLOAD, receipt: LONG_ID });
      const page = await openDashboard();
      await lookUpEntity(type.name, HOSTILE_ID);
      await waitUntil(async () => {
        await getButton("Refresh").click();
        return (
          (await getRowTexts("Dead letters")).length && (await getRowTexts("Tasks")).join().includes("503")
        );
      });
      expect(await page.textContent("dialog pre")).toContain('"cents": 0');
      expect(await getRowTexts("Timers")).toEqual([
        expect.stringMatching(
          String.raw`^1 <img .*> deposit\(42\) \d{4}-01-01 22:\d\d:\d\d GMT\+5:30 0 9 1 1 \* \(America/Los_Angeles\) 0$`,
        ),
      ]);
      expect(await getRowTexts("Dead letters")).toEqual([
        expect.stringMatching(
          String.raw`^\d ${DATE_TIME} send to mailbox "bob": deliverConfirmation\(\{ "subject": "<img .*unavailable`,
        ),
      ]);
      expect(await getRowTexts("Tasks")).toEqual([
        expect.stringMatching(
          String.raw`^2 ${DATE_TIME} chargeCard\("<img .*>"\) idempotency key \S+ \d+ ${DATE_TIME} .*503`,
        ),
      ]);
      expect(await page.locator("dialog img").count()).toBe(0);
      await expectReadableLayout(page, `${type.name}-dialog`);

      await page.getByRole("button", { name: "Drop dead letter" }).click();
      await getButton("Drop now").click();
      await waitForText("dialog [role=status]", "Dropped.");
      await closeDialog();
      await waitForText("dialog section", "Dead lettersNone.");
      expect(await page.locator("dialog section:focus h3").textContent()).toBe("Dead letters");
    },
  );

  test("lists the dead letters, and replays only the confirmed one", async () => {
    for (const message of ["first", "second"])
      await cluster.client.entity(account, LONG_ID).sendConfirmation(message);
    await waitUntil(async () => (await countDeadLetters()) === 2);
    const page = await openDashboard();
    await page.locator("nav").getByText("Dead letters").click();
    const replayButton = page.locator("tr", { hasText: '("second")' }).getByText("Replay…");
    await replayButton.waitFor();
    await expectReadableLayout(page, "dead-letters");
    await replayButton.click();
    await waitForText("dialog", "not deduplicated");
    await expectReadableLayout(page, "replay-dialog");
    await closeDialog();
    expect(await getFocusedText()).toBe("Replay…");
    expect(await countDeadLetters()).toBe(2);

    mailServer.isDown = false;
    await replayButton.click();
    await getButton("Replay now").dblclick({ delay: 30 });
    await waitForText("dialog [role=status]", "Replayed.");
    await closeDialog();
    await replayButton.waitFor({ state: "detached" });
    const listMessages = () => cluster.client.entity(mailbox, "bob").listMessages();
    await waitUntil(async () => (await listMessages()).length);
    expect(await listMessages()).toEqual(["second"]);

    // Another operator drops it while the page still lists it.
    await fetch(`http://${cluster.routers[0].httpAddress}/v1/admin/resolveDeadLetters`, {
      method: "POST",
      headers: { authorization: `Bearer ${TOKEN_BY_ROLE.admin}` },
      body: JSON.stringify({ type: "account", id: LONG_ID, action: "drop" }),
    });
    await page.getByText("Drop…").click();
    await getButton("Drop now").click();
    await waitForText("dialog [role=alert]", /has no dead letter \d+\. Nothing has changed\./);
    await waitForText("main", "There are no dead letters.");
  });

  test("pages through a sorted map and a list", async () => {
    const keys = [`${XSS_PAYLOAD} `, ...createArray(44, (index) => `seat-${100 + index}`)];
    const entries = keys.map((key, index) => [key, { index, holder: index === 1 ? LONG_ID.repeat(9) : key }]);
    await cluster.client.entity(account, "stadium").addEntries(entries);
    const page = await openDashboard();
    await lookUpEntity("account", "stadium");
    const getKeys = (label: string) => page.locator(`[aria-label=${label}] td:first-child`).allTextContents();
    const showPage = async (buttonName: string, pageNumber: number) => {
      await getButton(buttonName).click();
      await waitForText(".pager span", `Page ${pageNumber}`);
      return getKeys("seats");
    };
    await page.getByText("seats sorted map, 45 entries").click();
    await waitForText(".pager span", "Page 1");
    await expectReadableLayout(page, "collection");
    const pages = [await getKeys("seats"), await showPage("Next", 2), await showPage("Next", 3)];
    expect(pages.flat()).toEqual([`"${keys[0]}"`, ...keys.slice(1)]);
    expect(await page.locator(":focus").getAttribute("aria-disabled")).toBe("true");
    expect(await showPage("Previous", 2)).toEqual(pages[1]);
    await page.getByLabel("Start at key").fill("seat-142");
    await page.keyboard.press("Enter");
    await expect.poll(() => getKeys("seats"), { timeout: 20_000 }).toEqual(["seat-142", "seat-143"]);

    const list = page.locator("details", { hasText: "statements list, 45 entries" });
    await list.locator("summary").click();
    await list.getByLabel("Reverse").check();
    await waitForText(
      "[aria-label=statements] tbody tr:first-child",
      '44{ "index": 44, "holder": "seat-143" }',
    );
    expect(await page.locator("dialog img").count()).toBe(0);
  });

  test("lists workflow runs by status, shows their steps, and signals, retries and cancels them", async () => {
    const ids = ["..", HOSTILE_ID, LONG_ID];
    const [signalledRun, ...otherRuns] = await Promise.all(
      ids.map((id) => cluster.client.startWorkflow(checkout, id, XSS_PAYLOAD)),
    );
    for (const run of [signalledRun, ...otherRuns])
      await waitUntil(async () => (await run.getStatus()).status === "waiting");
    const page = await openDashboard("#workflows", OPERATOR_TOKEN);
    const confirmAction = async (verb: string, outcome: string) => {
      await getButton(`${verb} now`).click();
      await waitForText("dialog [role=status]", outcome);
      await closeDialog();
    };
    const waitForStatus = (status: string) => waitForText("dialog > [role=status]", status);

    await getButton("..").click();
    await waitForText("[aria-label=Steps] tr", "signal:shipped");
    expect(await getRowTexts("Steps")).toEqual([
      expect.stringMatching(`^quote step completed ${DATE_TIME} 0 { "sku": "<img `),
      expect.stringMatching(`^reserve call account.deposit completed ${DATE_TIME} 0 5$`),
      expect.stringMatching(`^signal:shipped signal pending ${DATE_TIME} 0 times out at ${DATE_TIME}$`),
    ]);
    await expectReadableLayout(page, "run-dialog");
    await getButton("Send signal…").click();
    await page.getByLabel("Value").fill("{ carrier");
    await getButton("Send signal now").click();
    await waitForText("dialog [role=alert]", /not JSON.*Nothing has changed/);
    await expectReadableLayout(page, "signal-dialog");
    await page.getByLabel("Value").fill('{ "carrier": "post" }');
    await confirmAction("Send signal", "Sent.");
    await waitForText("dialog dd", '{ "carrier": "post" }');
    expect(await signalledRun.getResult()).toEqual({ carrier: "post" });
    await closeDialog();

    // A handoff unloads the run, so the signal replays it with the changed code.
    checkoutCode.firstStepName = "estimate";
    const { node } = await cluster.runAdminOperation("locate", {
      type: "shardling.workflow.checkout",
      id: HOSTILE_ID,
    });
    await cluster.moveEntity(
      { name: "shardling.workflow.checkout" },
      HOSTILE_ID,
      NODE_NAMES.find((name) => name !== node)!,
    );
    await otherRuns[0].sendSignal("shipped", 1);
    await waitUntil(async () => (await otherRuns[0].getStatus()).status === "paused");
    checkoutCode.firstStepName = "quote";
    await getButton("Refresh").click();
    await waitForText("[aria-label=Runs] tr", /paused.*estimate/);
    await expectReadableLayout(page, "workflows");
    await getButton("paused").click();
    await expect
      .poll(() => getRowTexts("Runs"), { timeout: 20_000 })
      .toEqual([expect.stringContaining(XSS_PAYLOAD)]);
    await page.locator("nav").getByText("Overview").click();
    await page.locator(".finding", { hasText: "paused" }).getByRole("link", { name: "Runs" }).click();
    await waitForText("[aria-pressed=true]", "paused");
    await page.getByRole("button", { name: XSS_PAYLOAD }).click();
    await getButton("Retry run…").click();
    await confirmAction("Retry run", "Resumed.");
    await waitForStatus("completed");
    await closeDialog();
    await waitForText("main", "No run of checkout has the status paused.");

    await page.getByLabel("Run id").fill(LONG_ID);
    await page.keyboard.press("Enter");
    await getButton("Cancel run…").click();
    await confirmAction("Cancel run", "Cancellation accepted.");
    await waitForStatus("cancelled");
    await waitForText("[aria-label=Steps] tr", /^release.*completed/);
    expect(await page.locator("main img, dialog img").count()).toBe(0);
  });

  test("names the permission that workflows need", async () => {
    await openDashboard("#workflows");
    await waitForText("[role=alert]", "requires the client permission");
  });

  test("shows the trailing space of an id that was looked up", async () => {
    await cluster.client.entity(account, "alice").deposit(1);
    const page = await openDashboard();
    await lookUpEntity("account", "alice ");
    expect(await page.locator("dialog h2").innerText()).toBe('account "alice "');
    await waitForText("dialog", "The id starts or ends with whitespace");
    await getButton("Isolate…").click();
    await getButton("Isolate now").waitFor();
    await closeDialog();
    expect(await getFocusedText()).toBe("Isolate…");
    await closeDialog();
    expect(await page.locator(":focus").getAttribute("aria-label")).toBe("Entity id");
  });

  test("keeps the focus on a row that traffic moves, pushes out of the table, and stops reporting", async () => {
    const ids = ["focused"];
    startTraffic(ids);
    const page = await openDashboard();
    await getButton("account focused").focus();
    ids.splice(0, 1, ...createArray(12, (index) => `other-${index}`));
    await waitForText("[aria-label='Hottest entities'] tr:nth-child(11)", "account focused");
    expect(await getFocusedText()).toBe("account focused");
    await page.keyboard.press("Enter");
    await waitForText("tr.stale-row", "account focused");
    await closeDialog();
    expect(await getFocusedText()).toBe("account focused");
    await page.getByLabel("Entity id").focus();
    await getButton("account focused").waitFor({ state: "detached" });
  });

  test("shows cost and the desired node count, with long names and large figures in full", async () => {
    startTraffic([LONG_ID, HOSTILE_ID, "alice ", "9b2f6c1e-5d3a-4f7b-8c9d-0e1f2a3b4c5d"]);
    await tab.page.route("**/hotspots", async (route) => {
      const enlargeFigure = (key: string, value: number) =>
        /PerSecond$|Ms$/.test(key) ? value + 123_456 : value;
      await route.fulfill({ json: JSON.parse(await (await route.fetch()).text(), enlargeFigure) });
    });
    const page = await openDashboard();
    await waitForText("[aria-label='Hottest entities'] td", "tenant/");
    await waitForText("[aria-label='Hottest entities'] td", XSS_PAYLOAD);
    await expectReadableLayout(page, "overview");
    await waitForText(
      "section:has([aria-label=Nodes]) > .caption",
      /^3 active\. The current load needs \d+ nodes?\.$/,
    );
    await page.setViewportSize({ width: 375, height: 720 });
    for (const label of ["Hottest entities", "Hottest shards", "Nodes"])
      expect((await getRowTexts(label))[0]).toMatch(
        /shardling-node-7d9f8b6c5d-\w{5}.* 123,\d{3} 123,\d{3} 12\d s /,
      );

    await getButton('account "alice "').click();
    await waitForText("[aria-label='Cost by method'] tr", /^\(transport and dispatch\)123,\d{3}/);
    await expectReadableLayout(page, "method-costs");
  });

  test("shows the outcome of a drain after a double click, its shards in the history, and the stopped node", async () => {
    const name = NODE_NAMES[2];
    const page = await openDashboard();
    await getButton(`Drain ${name}`).click();
    await getButton("Drain now").waitFor();
    await expectReadableLayout(page, "drain-dialog");
    await getButton("Drain now").dblclick({ delay: 30 });
    await waitForText("dialog [role=status]", "Done.");
    // The focused button has been removed.
    expect(await page.locator("dialog:focus").count()).toBe(1);
    await getButton("Close").click();
    await waitForText(":focus", "Undrain…");
    await waitForText(
      "[aria-label='Recent changes'] tr",
      new RegExp(`${DATE_TIME}.*operator: drain ${name}.* moved from ${name} to \\S+: [\\da-f]{8}`),
    );

    await cluster.nodes[2].stop();
    await waitForText("[aria-label=Drained] tr", `${name}Not running`);
    await expectReadableLayout(page, "drained");
    await page.getByRole("table", { name: "Drained" }).getByText("Undrain…").click();
    await getButton("Undrain now").click();
    await waitForText("dialog [role=status]", "Done.");
    expect((await cluster.getStatus()).drained).toEqual([]);
    await page.getByRole("table", { name: "Drained" }).waitFor({ state: "detached" });
  });

  test("shows hosts and zones, and undrains a zone", async () => {
    await cluster.runAdminOperation("drain", { zone: "eu-west-1b" });
    const page = await openDashboard();
    await waitForText("[aria-label=Nodes] tr", /q8w7z.*host ip-10-0-1-17\S+, zone eu-west-1b/);
    await waitForText("[aria-label=Routers] tr", "host gateway");
    await waitForText("[aria-label=Drained] tr", "zone eu-west-1b1 running node");
    await page.getByRole("table", { name: "Nodes" }).getByLabel("Undrain zone eu-west-1b").click();
    await getButton("Undrain now").click();
    await waitForText("dialog [role=status]", "Done.");
    expect((await cluster.getStatus()).drainedZones).toEqual([]);
  });

  test("continues on the second router, and without any shows a banner in view of a scrolled page", async () => {
    const page = await openDashboard();
    await cluster.routers[0].stop();
    await page.getByRole("table", { name: "Routers" }).getByText("h6j7k").waitFor({ state: "detached" });
    await waitForText("header [role=status]", /^(?!Disconnected)/);
    await page.locator(".history").scrollIntoViewIfNeeded();
    expect((await page.locator("header").boundingBox())!.y).toBeLessThan(-200);

    await cluster.routers[1].stop();
    await waitForText(".banner", new RegExp(`HTTP status 502.*Showing data from ${DATE_TIME}`));
    const { y, height } = (await page.locator(".banner").boundingBox())!;
    expect(y).toBeGreaterThanOrEqual(0);
    expect(y + height).toBeLessThan(page.viewportSize()!.height);
    await expectReadableLayout(page, "disconnected");
  });
});
