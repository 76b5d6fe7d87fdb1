import { expect, test } from "vitest";
import { incrementItem } from "../../harness/simulated/item-entity.ts";
import { type FixedLatencyCluster, startFixedLatencyCluster } from "../../harness/simulated/start-cluster.ts";

/** Adds a third node and returns its distinct shard counts, sampled every 250 ms for 5 s. */
async function recordShardCounts(
  callsPerSecond: number,
  afterFirstSample?: (cluster: FixedLatencyCluster) => Promise<void>,
): Promise<number[]> {
  const cluster = await startFixedLatencyCluster({ nodeCount: 2 });
  if (callsPerSecond > 0)
    cluster.load.startConstantRate(callsPerSecond, () =>
      incrementItem(cluster.client, cluster.random.nextInteger(2000)),
    );
  await cluster.advance(6000);
  await cluster.addNode({ name: "new" });
  const isAnyNodeWarmingUp = () =>
    cluster.records.readTable().nodes.some(({ warmUpRound }) => warmUpRound !== undefined);
  expect(isAnyNodeWarmingUp()).toBe(callsPerSecond > 0);
  const shardCounts = new Set<number>();
  for (let sampleIndex = 0; sampleIndex < 20; sampleIndex++) {
    const { nodes } = await cluster.runAdminOperation("status");
    shardCounts.add(nodes.find(({ name }) => name === "new").shards);
    if (sampleIndex === 0) await afterFirstSample?.(cluster);
    await cluster.advance(250);
  }
  expect(cluster.load.errors).toEqual([]);
  expect((await cluster.runAdminOperation("status")).shards).toMatchObject({ moving: 0, unowned: 0 });
  expect(isAnyNodeWarmingUp()).toBe(false);
  return [...shardCounts];
}

test("in an idle cluster a new node gets its fair share immediately", async () => {
  expect(await recordShardCounts(0)).toEqual([85]);
});

test("under load a new node gets its fair share in 4 rounds", async () => {
  const shardCounts = await recordShardCounts(300);
  expect(shardCounts).toEqual(shardCounts.toSorted((a, b) => a - b));
  expect(shardCounts).toHaveLength(4);
  expect(shardCounts[0]).toBeLessThan(35);
  expect(shardCounts[3]).toBeGreaterThan(80);
});

test("the next coordinator continues the warm-up rounds", async () => {
  const shardCounts = await recordShardCounts(300, (cluster) => cluster.stopNode("node-1"));
  expect(shardCounts.at(-1)).toBeGreaterThan(120);
});
