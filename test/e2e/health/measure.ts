/**
 * Usage: node test/e2e/health/measure.ts [--only PATTERN] [--minutes N]. Build first.
 *
 * Measures how long an outage and its end take to reach `status` and the dashboard in Chromium, on an idle cluster. The
 * last case counts the false alarms under light traffic.
 */
import { loadavg } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "../../../client/index.ts";
import { account } from "../../../examples/bank/entities.ts";
import { BANK_MODULE_PATH } from "../../harness/deposit-probes.ts";
import { startMonitoredRouter } from "../../harness/monitored-router.ts";
import { ProcessCluster, type ProcessClusterOptions } from "../../harness/process-cluster.ts";
import { launchChromium } from "../../support/chromium.ts";
import { mountSmallDisk } from "../../support/small-disk.ts";
import { retryUntilSuccess } from "../../support/wait-until.ts";
import { parseFlags } from "../../../bench/harness/flags.ts";

type ClusterAction = (cluster: ProcessCluster) => unknown;

interface Outage {
  store: ProcessClusterOptions["store"];
  needsDisk?: true;
  start: ClusterAction;
  end: ClusterAction;
}

const ACCOUNT_COUNT = 200;
const readLoadAverage = () => loadavg()[0]!.toFixed(1);

async function startObservedCluster(resources: AsyncDisposableStack, { store, needsDisk }: Partial<Outage>) {
  const disk = needsDisk && resources.adopt(mountSmallDisk(256), (mounted) => mounted.remove());
  const cluster = resources.use(
    await ProcessCluster.start({
      store: store ?? "embedded",
      modulePath: BANK_MODULE_PATH,
      nodeCount: 2,
      disk,
    }),
  );
  const { router, url } = await startMonitoredRouter(cluster);
  const page = await resources.adopt(await launchChromium(), (browser) => browser.close()).newPage();
  await page.goto(url);
  const waitForHeadline = (pattern: RegExp) =>
    page.locator("[role=status]", { hasText: pattern }).waitFor({ timeout: 60_000 });
  await waitForHeadline(/Healthy/);
  return { cluster, router, page, waitForHeadline };
}

async function measureOutage(outage: Outage): Promise<string> {
  await using resources = new AsyncDisposableStack();
  const { cluster, page, waitForHeadline } = await startObservedCluster(resources, outage);
  const measureDelays = async (action: ClusterAction, isReady: boolean, headline: RegExp) => {
    await action(cluster);
    const startedAtMs = performance.now();
    const formatDelay = () => `${((performance.now() - startedAtMs) / 1000).toFixed(1)} s`;
    const statusChange = retryUntilSuccess(async () => {
      const { health } = await cluster.getStatus();
      if (health.ready !== isReady) throw new Error(`the health is ${JSON.stringify(health)}`);
    });
    const delays = await Promise.all(
      [statusChange, waitForHeadline(headline)].map((wait) => wait.then(formatDelay)),
    );
    return `status ${delays[0]}, dashboard ${delays[1]}`;
  };
  const detection = await measureDelays(outage.start, false, /No nodes|down/);
  await sleep(2000);
  const cause = (await cluster.getStatus()).health.findings[0]?.cause;
  const headline = await page.textContent("[role=status]");
  const recovery = await measureDelays(outage.end, true, /Healthy/);
  return `detected: ${detection}; cleared: ${recovery}; "${headline}": ${cause}`;
}

async function countFalsePositives(minutes: number): Promise<string> {
  await using resources = new AsyncDisposableStack();
  const { cluster, router, page } = await startObservedCluster(resources, {});
  const client = resources.use(await connect({ routers: [router.address] }));
  const pickAccountId = () => String(Math.floor(Math.random() * ACCOUNT_COUNT));
  const pickAccount = () => client.entity(account, pickAccountId());
  const calls = [
    () => pickAccount().balance(),
    () => pickAccount().deposit(100),
    () => pickAccount().withdraw(300),
    () => pickAccount().transfer({ to: pickAccountId(), cents: 10 }),
    () => pickAccount().earnInterest(10),
  ];
  const alarms: string[] = [];
  const loadAverages: number[] = [];
  let callCount = 0;
  let isIdle = false;
  for (const endMs = performance.now() + minutes * 60_000; performance.now() < endMs; await sleep(500)) {
    // Up to 40 calls per second alternate with idleness. The phases are random, because a period is a timer storm.
    if (Math.random() < (isIdle ? 0.05 : 0.015)) isIdle = !isIdle;
    const batchSize = isIdle ? 0 : Math.round(Math.random() * 20);
    // Some withdrawals exceed the balance.
    for (let index = 0; index < batchSize; index++) calls[callCount++ % calls.length]!().catch(() => {});
    const [{ health }, headline] = await Promise.all([
      cluster.getStatus(),
      page.textContent("[role=status]"),
    ]);
    loadAverages.push(loadavg()[0]!);
    if (health.state !== "healthy" || headline !== "Healthy")
      alarms.push(`${headline}; ${health.state}: ${health.findings.map(({ kind }) => kind).join()}`);
  }
  const logLines = cluster.servers.flatMap((server) => server.findLogRecords(/health check failed/));
  return [
    `${alarms.length} alarms in ${loadAverages.length} polls, ${logLines.length} log lines, ${callCount} calls; ` +
      `load average ${Math.min(...loadAverages).toFixed(1)} to ${Math.max(...loadAverages).toFixed(1)}`,
    ...new Set(alarms),
    ...logLines.map((line) => JSON.stringify(line)),
  ].join("\n");
}

const forEachNatsServer =
  (method: "kill" | "restart"): ClusterAction =>
  ({ nats }) =>
    Promise.all(nats!.servers.map((server) => server[method]()));

const OUTAGES: Record<string, Outage> = {
  "nodes killed": {
    store: "embedded",
    start: ({ nodes }) => Promise.all(nodes.map((node) => node.kill())),
    end: ({ nodes }) => nodes[0]!.start(),
  },
  "embedded store full": {
    store: "embedded",
    needsDisk: true,
    start: ({ disk }) => disk!.fill(),
    end: ({ disk }) => disk!.free(),
  },
  "state store killed": {
    store: "postgres",
    start: ({ postgres }) => postgres!.kill(),
    end: ({ postgres }) => postgres!.restart(),
  },
  "state store paused": {
    store: "postgres",
    start: ({ postgres }) => postgres!.pause(),
    end: ({ postgres }) => postgres!.resume(),
  },
  "NATS killed": { store: "nats", start: forEachNatsServer("kill"), end: forEachNatsServer("restart") },
};

const cases: Record<string, (minutes: number) => Promise<string>> = {
  ...Object.fromEntries(Object.entries(OUTAGES).map(([name, outage]) => [name, () => measureOutage(outage)])),
  healthy: countFalsePositives,
};
const { minutes, selectedCases } = parseFlags({ minutes: [10, "the duration of the healthy case"] }, cases);
for (const [name, runCase] of selectedCases)
  console.log(`${name}: ${await runCase(minutes)} (load average ${readLoadAverage()})`);
