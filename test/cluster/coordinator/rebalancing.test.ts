import { expect, test } from "vitest";
import { HEALTH_REPORT_PREFIX } from "../../../cluster/load/report-store.ts";
import {
  defineCounter,
  documentEntity,
  findItemIdsOnNode,
  incrementItem,
  itemEntity,
} from "../../harness/simulated/item-entity.ts";
import { type FixedLatencyCluster, startFixedLatencyCluster } from "../../harness/simulated/start-cluster.ts";
import { MINUTE_MS } from "../../support/durations.ts";

async function readHistory(cluster: FixedLatencyCluster, afterTableVersion = 0) {
  const { entries } = await cluster.runAdminOperation("history", { limit: 1000 });
  return entries.filter(({ tableVersion }) => tableVersion > afterTableVersion);
}

async function readRebalancerHistory(cluster: FixedLatencyCluster) {
  return (await readHistory(cluster)).filter(({ causes }) => causes[0].kind === "load");
}

function startUniformLoad(
  { load, client, random }: FixedLatencyCluster,
  callsPerSecond: number,
  itemCount: number,
) {
  return load.startConstantRate(callsPerSecond, () => incrementItem(client, random.nextInteger(itemCount)));
}

// 2 minutes cover 60 samples of the rebalancer, and 2 times its longest load window.
test("under steady load, no shard moves in the 2 minutes after the first minute", async () => {
  const cluster = await startFixedLatencyCluster({ nodeCount: 4 });
  const { load, client, random } = cluster;
  // A Zipf distribution: key n of 3,000 gets about 1/n of the calls of key 1.
  load.startConstantRate(300, () => incrementItem(client, `k${Math.floor(random.nextLogUniform(1, 3000))}`));
  load.startConstantRate(100, () => incrementItem(client, "hot"));
  await cluster.advance(MINUTE_MS);
  const earlyEntries = await readRebalancerHistory(cluster);
  expect(earlyEntries.reduce((sum, { moves }) => sum + moves, 0)).toBeGreaterThan(0);
  const { tableVersion } = await cluster.runAdminOperation("status");
  await cluster.advance(2 * MINUTE_MS);
  expect((await cluster.runAdminOperation("status")).tableVersion).toBe(tableVersion);
  expect((await cluster.runAdminOperation("hotspots", { window: "minute" })).imbalance).toBeLessThan(1.15);
  expect(load.errors).toEqual([]);
});

test("a paused rebalancer moves nothing, and once resumed it preserves an operator's pin and split", async () => {
  const cluster = await startFixedLatencyCluster({ nodeCount: 3 });
  await cluster.runAdminOperation("pause");
  await cluster.runAdminOperation("split", { shard: "ff000000" });
  const { shard } = await cluster.runAdminOperation("isolate", { type: "item", id: "k1", node: "node-1" });
  const hotIds = await findItemIdsOnNode(cluster, "node-1", 50);
  cluster.load.startConstantRate(1200, () => incrementItem(cluster.client, cluster.random.pickItem(hotIds)));
  await cluster.advance(12_000);
  expect(await readRebalancerHistory(cluster)).toEqual([]);

  await cluster.runAdminOperation("resume");
  await cluster.advance(25_000);
  expect((await cluster.runAdminOperation("hotspots")).imbalance).toBeLessThan(1.15);
  const { shards } = await cluster.runAdminOperation("shards");
  expect(shards).toContainEqual(expect.objectContaining({ shard, points: 1, node: "node-1" }));
  expect(shards.at(-1)).toMatchObject({ shard: "ff800000", kept: true });
  await cluster.runAdminOperation("unpin", { shard: "ff800000" });
  await cluster.advance(10_000);
  expect((await cluster.runAdminOperation("shards")).shards.at(-1).shard).toBe("ff000000");
  expect(cluster.load.errors).toEqual([]);
});

test("an idle cluster writes no load report, and the reports of idle, stopped and evicted members are removed", async () => {
  const cluster = await startFixedLatencyCluster({ nodeCount: 3 });
  const listReportKeys = () =>
    cluster.records.listKeys("report/").filter((key) => !key.startsWith(HEALTH_REPORT_PREFIX));
  await cluster.advance(6000);
  expect(listReportKeys()).toEqual([]);
  const stopLoad = startUniformLoad(cluster, 100, 1000);
  await cluster.advance(6000);
  // Each of the 3 nodes and the router has 2 reports.
  expect(listReportKeys()).toHaveLength(2 * 4);
  stopLoad();
  await cluster.stopNode("node-2");
  await cluster.advance(1000);
  expect(listReportKeys()).toHaveLength(2 * 3);
  cluster.getProcess("node-1").pause();
  await cluster.advance(70_000);
  expect(listReportKeys()).toEqual([]);
  // Those of node-3 and the router.
  expect(cluster.records.listKeys(HEALTH_REPORT_PREFIX)).toHaveLength(2);
  expect((await readHistory(cluster)).at(-1)).toMatchObject({
    causes: [{ kind: "eviction", node: "node-1" }],
    changes: [{ kind: "move", from: "node-1", to: "node-3" }],
  });
});

/** Replaces 5 nodes in turn. Returns, for each step, the fraction of the ring that moved to nodes not yet replaced. */
async function runRollingRestart(cluster: FixedLatencyCluster, entities: object[]): Promise<number[]> {
  const wastedShares: number[] = [];
  for (let nodeNumber = 1; nodeNumber <= 5; nodeNumber++) {
    const { tableVersion } = await cluster.runAdminOperation("status");
    await cluster.stopNode(`node-${nodeNumber}`);
    await cluster.advance(2000);
    await cluster.addNode({ name: `new-${nodeNumber}`, entities });
    await cluster.advance(8700);
    const shardChanges = (await readHistory(cluster, tableVersion)).flatMap(({ changes }) => changes);
    const movesToOldNodes = shardChanges.filter(({ to }) => to?.startsWith("node-"));
    wastedShares.push(movesToOldNodes.reduce((sum, { ringShare }) => sum + ringShare, 0));
  }
  return wastedShares;
}

test.each([
  ["the same release", 0.15, itemEntity],
  ["a new release", 0, defineCounter({ name: "item", version: 2, migrate: (state: unknown) => state })],
])(
  "a rolling restart of 5 nodes to %s fails no call, and moves few shards to nodes that are about to stop",
  async (_title, maxWastedShare, newItemEntity) => {
    const cluster = await startFixedLatencyCluster({ nodeCount: 5 });
    await cluster.advance(30_000);
    startUniformLoad(cluster, 400, 2000);
    await cluster.advance(6000);
    const [firstShare, ...laterShares] = await runRollingRestart(cluster, [newItemEntity, documentEntity]);
    // The first node's shards can only move to old nodes. With even placement, the later steps would waste 0.3 of the ring.
    expect(firstShare).toBeCloseTo(0.2, 1);
    expect(laterShares.reduce((sum, share) => sum + share)).toBeLessThanOrEqual(maxWastedShare);
    expect(cluster.load.errors).toEqual([]);
    for (const node of (await cluster.runAdminOperation("status")).nodes)
      expect(node.ringShare).toBeCloseTo(0.2, 1);
  },
);

test("no operation assigns a shard to an outdated node while a newer node is active", async () => {
  const cluster = await startFixedLatencyCluster({ nodeCount: 2 });
  const newEntities = [itemEntity, documentEntity, defineCounter({ name: "extra" })];
  await cluster.runAdminOperation("move", { shard: "00000000", node: "node-1" });
  for (const name of ["new-1", "new-2", "new-3"]) await cluster.addNode({ name, entities: newEntities });
  const { tableVersion, nodes } = await cluster.runAdminOperation("status");
  expect(nodes.map(({ outdated }) => outdated)).toEqual([true, true, false, false, false]);
  for (const node of nodes) expect(node.ringShare).toBeCloseTo(0.2, 1);

  const { shard } = (await cluster.runAdminOperation("shards")).shards.find(({ node }) => node === "new-1");
  await expect(cluster.runAdminOperation("move", { shard, node: "node-2" })).rejects.toThrow("outdated");
  await cluster.runAdminOperation("drain", { node: "new-1" });
  await cluster.stopNode("node-1");
  await cluster.addNode({ name: "node-1" });
  cluster.getProcess("new-2").pause();
  await cluster.advance(5000);
  startUniformLoad(cluster, 600, 2000);
  await cluster.advance(12_000);
  await cluster.runAdminOperation("rebalance");
  const shardChanges = (await readHistory(cluster, tableVersion)).flatMap(({ changes }) => changes);
  expect(new Set(shardChanges.flatMap(({ to }) => to ?? []))).toEqual(new Set(["new-2", "new-3"]));

  await cluster.stopNode("new-3");
  await cluster.advance(1000);
  expect((await cluster.runAdminOperation("status")).shards).toMatchObject({ moving: 0, unowned: 0 });
  expect((await cluster.runAdminOperation("shards")).shards[0]).toMatchObject({
    node: "node-1",
    pin: "node-1",
  });
});
