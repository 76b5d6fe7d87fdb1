/**
 * Measures the built page's frame times with 100 nodes, 4,096 shards, full charts and moves at every poll, while the
 * pointer circles the ring. A real router serves the page, and the API responses are synthetic.
 * Usage: node test/e2e/dashboard/frame-times.ts [SCREENSHOT_PATH]
 */
import { mkdtempDisposableSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { formatShardName, RING_SIZE } from "../../../placement/ring.ts";
import { startRouter } from "../../../router/index.ts";
import { launchChromium } from "../../support/chromium.ts";

const NODE_COUNT = 100;
const SHARD_COUNT = 4096;
const DURATION_MS = 10_000;
const FINDING_TEXT = {
  cause: "synthetic finding for this measurement",
  remedy: "Run `shardling rebalance`.",
};

const createArray = <Item>(length: number, createItem: (index: number) => Item) =>
  Array.from({ length }, (_, index) => createItem(index));
const getNodeName = (index: number) => `node-${(index % NODE_COUNT) + 1}`;

function createMetrics(baseRate: number) {
  const callsPerSecond = baseRate * (1 + Math.random() / 5);
  const shedPerSecond = baseRate > 5000 ? 40 : 0;
  return {
    callsPerSecond,
    costMsPerSecond: callsPerSecond / 10,
    shedPerSecond,
    waitP99Ms: callsPerSecond / 200,
    storeWaitMs: 3,
    busy: 0.3,
  };
}

function createHotRow(rank: number) {
  const keyHash = (((rank * 611 + 700) % SHARD_COUNT) * RING_SIZE) / SHARD_COUNT;
  return {
    point: keyHash,
    shard: formatShardName(keyHash),
    node: getNodeName(rank),
    ...createMetrics(6000 / (rank + 1)),
  };
}

const startedAt = Date.now();
const findings = [
  {
    kind: "hot-entity",
    type: "match",
    id: `${"long-".repeat(12)}0`,
    node: getNodeName(0),
    ...FINDING_TEXT,
  },
  { kind: "herd", type: "match", method: "score", at: startedAt - 60_000, ...FINDING_TEXT },
  ...createArray(4, (index) => ({ kind: "overloaded-node", node: getNodeName(index), ...FINDING_TEXT })),
];
let tableVersion = 100;
/** By the last segment of the request's path. */
const RESPONSE_FACTORIES = {
  trail: () =>
    createArray(290, (index) => ({
      ageMs: (290 - index) * 1000,
      tableVersion: index >> 5,
      calls: 9e4 + 5e3 * Math.sin(index / 9),
      shed: 0,
      waitMs: 20,
      storeMs: 3,
      imbalance: 1.1,
    })),
  status: () => ({
    health: { state: "degraded", headline: `${findings.length} findings`, findings },
    desiredNodes: NODE_COUNT,
    routers: [],
    tableVersion: ++tableVersion,
    types: { match: { id: null } },
    drained: [],
    shards: { total: SHARD_COUNT, moving: SHARD_COUNT / 64, unowned: 0 },
    nodes: createArray(NODE_COUNT, (index) => ({
      name: getNodeName(index),
      state: "active",
      shards: Math.round(SHARD_COUNT / NODE_COUNT),
    })),
  }),
  shards: () => ({
    shards: createArray(SHARD_COUNT, (index) => ({
      shard: formatShardName((index * RING_SIZE) / SHARD_COUNT),
      ringShare: 1 / SHARD_COUNT,
      node: getNodeName(index % 64 === tableVersion % 64 ? index + 1 : index),
      movingTo: index % 64 === (tableVersion + 1) % 64 ? getNodeName(index + 1) : null,
      pin: null,
      ...createMetrics(40 * Math.random()),
    })),
  }),
  hotspots: () => ({
    callsPerSecond: 9e4,
    imbalance: 1.4,
    entities: createArray(200, (index) => ({
      type: "match",
      id: `${"long-".repeat(index % 3 ? 0 : 12)}${index}`,
      ...createHotRow(index),
    })),
    keys: createArray(200, createHotRow),
    shards: createArray(200, createHotRow),
    nodes: createArray(NODE_COUNT, (index) => ({
      name: getNodeName(index),
      costShare: 1 / NODE_COUNT,
      ...createMetrics(900),
    })),
    routers: createArray(8, (index) => ({ name: `router-${index + 1}`, ...createMetrics(4000) })),
    findings,
  }),
  history: () => ({
    entries: createArray(9, (index) => ({
      at: new Date().toISOString(),
      tableVersion: index + 1,
      moves: 40,
      changes: [],
      causes: [{ kind: index % 3 ? "join" : "leave", node: getNodeName(index) }],
    })),
  }),
};

using storeDirectory = mkdtempDisposableSync(join(tmpdir(), "shardling-frame-times-"));
await using cleanup = new AsyncDisposableStack();
const router = await startRouter({
  store: `file:${storeDirectory.path}`,
  listen: "127.0.0.1:0",
  http: "127.0.0.1:0",
});
cleanup.defer(() => router.stop());
const browser = cleanup.use(await launchChromium());

const page = await browser.newPage({ viewport: { width: 1360, height: 860 } });
for (const [name, createResponse] of Object.entries(RESPONSE_FACTORIES))
  await page.route(`**/${name}`, (route) => route.fulfill({ json: createResponse() }));
await page.goto(`http://${router.httpAddress}/`);
const { x, y, width } = (await page.locator(".ring-chart").boundingBox())!;
const session = await page.context().newCDPSession(page);
await session.send("Performance.enable", { timeDomain: "threadTicks" });
const recording = page.evaluate<number[]>(`new Promise((resolve) => {
  const timestamps = [];
  const onFrame = (now) => {
    timestamps.push(now);
    if (now - timestamps[0] < ${DURATION_MS}) requestAnimationFrame(onFrame);
    else resolve(timestamps);
  };
  requestAnimationFrame(onFrame);
})`);
for (let angle = 0, deadline = Date.now() + DURATION_MS; Date.now() < deadline; angle += 0.05)
  await page.mouse.move(x + width * (0.5 + Math.sin(angle) / 3), y + width * (0.5 + Math.cos(angle) / 3));
const timestamps = await recording;
const frameTimesMs = timestamps
  .slice(1)
  .map((timestamp, index) => timestamp - timestamps[index]!)
  .sort((a, b) => a - b);
const formatQuantile = (quantile: number) =>
  `${frameTimesMs[Math.floor(quantile * (frameTimesMs.length - 1))]!.toFixed(0)} ms`;
const { metrics } = await session.send("Performance.getMetrics");
const utilization = (1000 * metrics.find(({ name }) => name === "TaskDuration")!.value) / DURATION_MS;
console.log(`Chromium ${browser.version()}, no GPU, ${cpus().length} x ${cpus()[0]!.model}`);
console.log(`frame time: p50 ${formatQuantile(0.5)}, p99 ${formatQuantile(0.99)}, max ${formatQuantile(1)}`);
console.log(`the page's main thread used ${(100 * utilization).toFixed(0)}% of a core`);
const screenshotPath = process.argv[2];
if (screenshotPath) await page.screenshot({ path: screenshotPath, fullPage: true });
