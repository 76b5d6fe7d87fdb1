/** Outages and findings of real processes, as `status`, the metrics, the log and the dashboard show them. */
import { join } from "node:path";
import { describe, type TestContext, test } from "vitest";
import { addEntry, updateQuarantineEntries } from "../../../cluster/quarantine.ts";
import { CLI } from "../../../examples/local-cluster.ts";
import type { Health } from "../../../hotspots/health.ts";
import { openStore } from "../../../store/open-store.ts";
import { createQuarantineEntry } from "../../fixtures/quarantine-entry.ts";
import { startMonitoredRouter } from "../../harness/monitored-router.ts";
import { ProcessCluster, type ProcessClusterOptions } from "../../harness/process-cluster.ts";
import { hasChromium, launchChromium } from "../../support/chromium.ts";
import { runCli } from "../../support/cli.ts";
import { isPostgresAvailable } from "../../support/postgres.ts";
import { canMountDisk, mountSmallDisk } from "../../support/small-disk.ts";
import { retryUntilSuccess } from "../../support/wait-until.ts";

const UNHEALTHY_EXIT_CODE = 3;

interface ClusterOptions {
  store?: ProcessClusterOptions["store"];
  /** For the node and the router. */
  flags?: string[];
  routerFlags?: string[];
}

/** Starts 1 node and 1 router. */
async function startCluster({ expect, onTestFinished }: TestContext, options: ClusterOptions = {}) {
  const { store = "embedded", flags = [], routerFlags = [] } = options;
  const cluster = await ProcessCluster.start({ store, modulePath: join(import.meta.dirname, "entities.js") });
  onTestFinished(() => cluster.stop());
  const node = await cluster.startNode({ flags });
  const { router, url } = await startMonitoredRouter(cluster, [...flags, ...routerFlags]);
  return {
    cluster,
    node,
    router,
    url,
    callReminder: (method: string) => fetch(`${url}/v1/entities/reminder/a/${method}`, { method: "POST" }),
    runCheck: () => runCli(["status", "--check", "--router", router.address]),
    readMetrics: async () => (await (await fetch(`${url}/metrics`)).text()).split("\n"),
    waitForHealth: (expected: Partial<Record<keyof Health, unknown>>) =>
      retryUntilSuccess(async () => expect((await cluster.getStatus()).health).toMatchObject(expected)),
  };
}

describe.concurrent("an outage", () => {
  test("every node is killed", async (context) => {
    const { expect, skip } = context;
    skip(!hasChromium("the test of the dashboard's headline"));
    const { node, router, url, runCheck, readMetrics, waitForHealth } = await startCluster(context);
    await using browser = await launchChromium();
    const page = await browser.newPage();
    await page.goto(url);
    const waitForHeadline = (hasText: string) => page.locator("[role=status]", { hasText }).waitFor();
    await waitForHeadline("Healthy");

    await node.kill();
    await waitForHeadline("No nodes");
    expect(await runCheck()).toMatchObject({
      code: UNHEALTHY_EXIT_CODE,
      stdout: expect.stringContaining("the last heartbeat of node node-1"),
    });
    expect(await readMetrics()).toEqual(
      expect.arrayContaining([
        "shardling_cluster_up 0",
        "shardling_nodes 0",
        'shardling_findings{kind="no-live-node"} 1',
      ]),
    );
    expect((await readMetrics()).filter((line) => line.startsWith("shardling_desired_nodes"))).toEqual([]);
    await router.waitForLogRecord(/health check failed/, { finding: "no-live-node" });

    await node.start();
    await Promise.all([waitForHeadline("Healthy"), waitForHealth({ ready: true })]);
    expect(await readMetrics()).toEqual(
      expect.arrayContaining(["shardling_cluster_up 1", "shardling_desired_nodes 1"]),
    );
  });

  test.skipIf(!isPostgresAvailable)("only the state store is stopped", async (context) => {
    const { expect } = context;
    const { cluster, node, runCheck, waitForHealth } = await startCluster(context, { store: "postgres" });
    await cluster.postgres!.kill();
    const cause = expect.stringMatching(/node-1 cannot write to the state store: .*ECONNREFUSED/);
    await waitForHealth({
      headline: "Store down",
      findings: [{ kind: "store-down", store: "state", cause }],
    });
    expect((await runCheck()).code).toBe(UNHEALTHY_EXIT_CODE);
    await node.waitForLogRecord(/health check failed/, { finding: "store-down", store: "state" });
    await cluster.postgres!.restart();
    await waitForHealth({ state: "healthy" });
  });

  test.skipIf(!canMountDisk)("the disk of an idle state store is full", async (context) => {
    const disk = mountSmallDisk(32);
    context.onTestFinished(() => disk.remove());
    const flags = ["--state-store", `file:${join(disk.directory, "store")}`];
    const { node, waitForHealth } = await startCluster(context, { flags });
    const cause = context.expect.stringContaining("the disk is full");
    await disk.keepFullDuring(() =>
      waitForHealth({ ready: false, findings: [{ kind: "store-down", store: "state", cause }] }),
    );
    await node.waitForLogRecord(/health check failed/, { finding: "store-down" });
    await waitForHealth({ state: "healthy" });
  });

  test("is not reported for a rate limit, a quarantine or a renamed method, which are findings", async (context) => {
    const { expect } = context;
    const { cluster, node, callReminder, runCheck, readMetrics, waitForHealth } = await startCluster(
      context,
      {
        routerFlags: ["--limit-ip", "2"],
      },
    );
    const waitForFinding = (finding: object) =>
      waitForHealth({ findings: expect.arrayContaining([expect.objectContaining(finding)]) });
    expect((await callReminder("repeat")).status).toBe(200);
    await node.drain();
    const program = [CLI, "node", join(import.meta.dirname, "renamed-entities.js")];
    await cluster.startNode({ program });
    await waitForFinding({ kind: "missing-method", type: "reminder", method: "remind", count: 1 });

    await Promise.all(Array.from({ length: 40 }, () => callReminder("getCount")));
    await waitForFinding({ kind: "calls-rate-limited" });
    expect(await readMetrics()).toContain('shardling_findings{kind="calls-rate-limited"} 1');

    const store = await openStore(cluster.storeUrl);
    const entry = createQuarantineEntry("b", { type: "reminder", method: "repeat", scope: "entity" });
    await updateQuarantineEntries(store, addEntry(entry)).finally(() => store.close());
    await waitForFinding({ kind: "quarantine", type: "reminder", id: "b", method: "repeat" });
    await waitForHealth({ ready: true });
    expect(await runCheck()).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/health: degraded.*repeat is quarantined on reminder "b"/s),
    });
  });
});
