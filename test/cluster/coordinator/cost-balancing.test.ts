import { describe, expect, test } from "vitest";
import { sumBy } from "../../../core/collections/sum.ts";
import { defineEntity, defineTask, defineTransaction } from "../../../entity/index.ts";
import { cpuResource } from "../../harness/simulated/cpu-resource.ts";
import { findItemIdsOnNode, getItem, itemEntity } from "../../harness/simulated/item-entity.ts";
import { type FixedLatencyCluster, startFixedLatencyCluster } from "../../harness/simulated/start-cluster.ts";

const NODE_NAMES = ["node-1", "node-2", "node-3"];

/** Every node starts with 1/3 of the calls. Those of node-1's items take 10 times as long as the others. */
async function startSkewedCosts(cluster: FixedLatencyCluster, itemsPerNode: number, callsPerSecond: number) {
  const items: { id: string; costMs: number }[] = [];
  for (const name of NODE_NAMES)
    for (const id of await findItemIdsOnNode(cluster, name, itemsPerNode))
      items.push({ id, costMs: name === "node-1" ? 10 : 1 });
  cluster.load.startPoisson(callsPerSecond, () => {
    const { id, costMs } = cluster.random.pickItem(items);
    return getItem(cluster.client, id).compute(costMs);
  });
  return items;
}

/** The busiest node's expected cost divided by the mean. It depends only on the placement, so it has no noise. */
async function computeExactImbalance(cluster: FixedLatencyCluster, items: { id: string; costMs: number }[]) {
  const costs = new Map<string, number>();
  for (const { id, costMs } of items) {
    const { node } = await cluster.runAdminOperation("locate", { type: itemEntity.name, id });
    costs.set(node, (costs.get(node) ?? 0) + costMs);
  }
  return (NODE_NAMES.length * Math.max(...costs.values())) / sumBy(items, (item) => item.costMs);
}

const getTableVersion = async (cluster: FixedLatencyCluster) =>
  (await cluster.runAdminOperation("status")).tableVersion;

test("with even calls and a tenfold difference in cost, the nodes are within 10% after 30 s, and then stable", async () => {
  const cluster = await startFixedLatencyCluster({ nodeCount: 3 });
  const items = await startSkewedCosts(cluster, 12, 240);
  expect(await computeExactImbalance(cluster, items)).toBe(2.5);
  await cluster.advance(30_000);
  const tableVersion = await getTableVersion(cluster);
  expect(await computeExactImbalance(cluster, items)).toBeLessThan(1.1);
  await cluster.advance(30_000);
  const { entries } = await cluster.runAdminOperation("history", { limit: 1000 });
  expect(entries.filter((entry) => entry.tableVersion > tableVersion && entry.moves > 0)).toEqual([]);
  expect(cluster.load.errors).toEqual([]);
});

test("hotspots, status and a dry run show an imbalance of cost, which even calls hide", async () => {
  const cluster = await startFixedLatencyCluster({ nodeCount: 3 });
  await cluster.runAdminOperation("pause");
  await startSkewedCosts(cluster, 30, 600);
  await cluster.advance(6000);
  const { nodes, entities, imbalance, findings, costMsPerSecond } =
    await cluster.runAdminOperation("hotspots");
  expect(costMsPerSecond / 2400).toBeCloseTo(1, 0);
  expect(imbalance).toBeCloseTo(2.5, 0);
  expect(nodes[0]).toMatchObject({
    name: "node-1",
    share: expect.closeTo(0.33, 1),
    costShare: expect.closeTo(0.83, 1),
  });
  expect(entities.map((entity) => entity.node)).toEqual(Array(10).fill("node-1"));
  expect(findings).toMatchObject([{ kind: "overloaded-node", node: "node-1" }]);
  expect((await cluster.runAdminOperation("status")).desiredNodes).toBe(4);

  const { before, after } = await cluster.runAdminOperation("rebalance", { dryRun: true });
  expect(before.nodes[0].callsPerSecond / 200).toBeCloseTo(1, 0);
  expect(before.nodes[0].costMsPerSecond / 2000).toBeCloseTo(1, 0);
  expect(after.imbalance).toBeLessThan(before.imbalance / 1.5);
});

test("a node with most of the calls is not overloaded if they are cheap", async () => {
  const cluster = await startFixedLatencyCluster({ nodeCount: 3 });
  for (const name of NODE_NAMES) {
    const ids = await findItemIdsOnNode(cluster, name, 50);
    const [callsPerSecond, costMs] = name === "node-1" ? [400, 1] : [20, 20];
    cluster.load.startConstantRate(callsPerSecond, () =>
      getItem(cluster.client, cluster.random.pickItem(ids)).compute(costMs),
    );
  }
  await cluster.advance(6000);
  expect(await cluster.runAdminOperation("hotspots")).toMatchObject({
    imbalance: expect.closeTo(1, 1),
    findings: [],
  });
});

test("time that handlers spend awaiting is not cost, and moves nothing", async () => {
  const cluster = await startFixedLatencyCluster({ nodeCount: 3 });
  const slowIds = new Set(await findItemIdsOnNode(cluster, "node-1", 300));
  const tableVersion = await getTableVersion(cluster);
  cluster.load.startPoisson(300, () => {
    const id = `k${cluster.random.nextInteger(800)}`;
    return getItem(cluster.client, id).sleep(slowIds.has(id) ? 200 : 1);
  });
  await cluster.advance(12_000);
  expect(await cluster.runAdminOperation("status")).toMatchObject({ tableVersion, desiredNodes: 1 });
});

describe("an entity's cost by method", () => {
  const compute = (ctx: any, durationMs: number) => ctx.use(cpuResource)(durationMs);
  const renderTask = defineTask({ name: "render", run: compute });
  const worker: any = defineEntity({
    name: "worker",
    initial: () => ({ text: "" }),
    commands: {
      compute,
      enqueue: (ctx: any) => void ctx.enqueueTask(renderTask, 6),
      onTick: (ctx: any) => compute(ctx, 7),
      startTimer: (ctx: any) => ctx.schedule("tick", { method: "onTick", everyMs: 100 }),
      forward: (ctx: any, targetId: string) => void ctx.send(worker, targetId).compute(3),
      write: (ctx: any, text: string) => void (ctx.state.text = text),
    },
    queries: { read: (ctx: any) => compute(ctx, 2) },
  } as any);
  const computeInTransaction = defineTransaction({
    name: "computeInTransaction",
    entities: (id: string, entity: any) => ({ participant: entity(worker, id) }),
    run: ({ participant }: any) => participant.compute(5),
  } as any);

  /** Runs `call` 10 times per second. Returns each entity's row, with its costs by method as an object. */
  async function measureEntities(call: (client: any) => Promise<unknown>): Promise<any[]> {
    const cluster = await startFixedLatencyCluster({
      nodeCount: 2,
      entities: [worker, renderTask, computeInTransaction],
    });
    cluster.load.startConstantRate(10, () => call(cluster.client));
    await cluster.advance(7000);
    expect(cluster.load.errors).toEqual([]);
    return (await cluster.runAdminOperation("hotspots")).entities.map((row: any) => {
      expect(sumBy(row.methods, (part: any) => part.costMsPerSecond) / row.costMsPerSecond).toBeCloseTo(1, 2);
      return {
        ...row,
        ...Object.fromEntries(row.methods.map((part: any) => [part.method, part.costMsPerSecond])),
      };
    });
  }
  const closeTo = (expected: number) =>
    expect.toSatisfy((actual: number) => Math.abs(actual / expected - 1) < 0.1);

  test("includes commands, queries, timers and tasks", async () => {
    let timerStarted: Promise<unknown> | undefined;
    const [row] = await measureEntities((client) => {
      const reference = client.entity(worker, "a");
      return Promise.all([
        (timerStarted ??= reference.startTimer()),
        reference.compute(4),
        reference.read(),
        reference.enqueue(),
      ]);
    });
    expect(row).toMatchObject({
      onTick: closeTo(70),
      "task:render": closeTo(60),
      compute: closeTo(40),
      read: closeTo(20),
    });
    expect(row.methods.slice(0, 3).map((part: any) => part.method)).toEqual([
      "onTick",
      "task:render",
      "compute",
    ]);
  });

  test("includes a send at its target and at its sender", async () => {
    expect(
      await measureEntities((client) => client.entity(worker, "sender").forward("target")),
    ).toMatchObject([
      { id: "target", compute: closeTo(30) },
      { id: "sender", "(sends)": closeTo(0.1) },
    ]);
  });

  test("includes the bytes that it stores", async () => {
    let writeCount = 0;
    const [row] = await measureEntities((client) =>
      client.entity(worker, "a").write(String(writeCount++).padEnd(100_000)),
    );
    expect(row).toMatchObject({ storedBytesPerSecond: closeTo(1e6), "(store)": closeTo(5) });
  });

  test("has a transaction's handlers under its partition, whose node runs them", async () => {
    const rows = await measureEntities((client) => client.runTransaction(computeInTransaction, "a"));
    expect(rows[0]).toMatchObject({ type: "shardling.transaction", compute: closeTo(50) });
    expect(rows.find((row) => row.id === "a")).not.toHaveProperty("compute");
  });
});
