import { describe, expect, test } from "vitest";
import { runAdminOperation } from "../../admin/operations.ts";
import { TABLE_KEY } from "../../cluster/shard-table-record.ts";
import { ShardTableCache } from "../../cluster/shard-table-cache.ts";
import { silentLog, systemRuntime } from "../../core/runtime.ts";
import { counter } from "../fixtures/counter.ts";
import { type InProcessCluster, startCluster, useSharedCluster } from "../harness/in-process-cluster.ts";
import { waitUntil } from "../support/wait-until.ts";

async function getNodesByName(cluster: InProcessCluster) {
  return Object.fromEntries((await cluster.getStatus()).nodes.map((node) => [node.name, node]));
}

describe("on 3 nodes", () => {
  const cluster = useSharedCluster({ entities: [counter], nodeCount: 3 });
  const getOtherNode = (node: string) => (node === "node-1" ? "node-2" : "node-1");

  test("move pins a shard to a node, rebalance respects the pin, and unpin removes it", async () => {
    await cluster.client.entity(counter, "a").add();
    const { shard, node } = await cluster.locateEntity(counter, "a");
    const targetNode = getOtherNode(node);
    expect(await cluster.runAdminOperation("move", { shard, node: targetNode })).toMatchObject({
      changed: true,
      moves: 1,
    });
    expect(await cluster.runAdminOperation("move", { shard, node: targetNode })).toMatchObject({
      changed: false,
      moves: 0,
    });
    await cluster.runAdminOperation("rebalance");
    expect(await cluster.locateEntity(counter, "a")).toMatchObject({ node: targetNode, pin: targetNode });
    expect(await cluster.client.entity(counter, "a").add()).toBe(2);
    await cluster.runAdminOperation("unpin", { shard });
    expect(await cluster.locateEntity(counter, "a")).toMatchObject({ node: targetNode, pin: null });
  });

  test("isolate gives a shard key a shard that is 1 hash value wide", async () => {
    const { shard } = await cluster.runAdminOperation("isolate", {
      type: "counter",
      id: "b",
      node: "node-3",
    });
    expect(await cluster.locateEntity(counter, "b")).toMatchObject({ shard, node: "node-3" });
    expect((await cluster.runAdminOperation("shards")).shards).toContainEqual(
      expect.objectContaining({ shard, points: 1 }),
    );
  });

  test("a dry run returns the plan and does not change the shard table", async () => {
    const { tableVersion, nodes } = await cluster.getStatus();
    const plan = await cluster.runAdminOperation("drain", { node: "node-2", dryRun: true });
    expect(plan.moves).toBe(nodes[1].shards);
    expect(plan.after.nodes[1]).toMatchObject({ name: "node-2", shards: 0 });
    expect((await cluster.getStatus()).tableVersion).toBe(tableVersion);
  });

  test("a split is applied once although its write outcome is unknown and another update follows it", async () => {
    let isFirstTableWrite = true;
    const store = Object.create(cluster.store);
    store.put = async (key, value, expectedRevision) => {
      const result = await cluster.store.put(key, value, expectedRevision);
      if (key !== TABLE_KEY || !isFirstTableWrite) return result;
      isFirstTableWrite = false;
      await cluster.runAdminOperation("pause");
      return { outcome: "unknown" };
    };
    const tableCache = new ShardTableCache(systemRuntime, store, silentLog);
    const context = { runtime: systemRuntime, log: silentLog, store, tableCache };
    const shardCountBefore = (await cluster.getStatus()).shards.total;
    await runAdminOperation(context as never, "split", { shard: "ff000000" }).finally(() =>
      tableCache.close(),
    );
    expect((await cluster.getStatus()).shards.total).toBe(shardCountBefore + 1);
  });

  test("concurrent moves are all applied", async () => {
    const shards = ["10000000", "20000000", "30000000", "40000000"];
    await Promise.all(shards.map((shard) => cluster.runAdminOperation("move", { shard, node: "node-1" })));
    const movedShards = (await cluster.runAdminOperation("shards")).shards.filter(({ shard }) =>
      shards.includes(shard),
    );
    expect(movedShards.map(({ node, pin }) => [node, pin])).toEqual(shards.map(() => ["node-1", "node-1"]));
  });

  test.each([
    ["move", { shard: "12", node: "node-1" }, "8 hexadecimal digits"],
    ["move", { shard: "00000000", node: "nod" }, 'no active node "nod"; the cluster has "node-1"'],
    ["drain", { node: "nod" }, 'no node "nod"'],
    ["undrain", { node: "nod" }, 'no node "nod"'],
    ["drain", {}, "specify exactly 1 of node, host and zone; got none"],
    ["drain", { node: "node-1", dryRun: "yes" }, "dryRun must be true or false"],
    ["isolate", { type: "countr", id: "a" }, "the cluster has counter"],
    ["history", { limit: 0 }, "limit must be an integer"],
    ["constructor", {}, "there is no admin operation"],
  ])("%s rejects the input %j and does not change the shard table", async (name, input, message) => {
    const { tableVersion } = await cluster.getStatus();
    await expect(cluster.runAdminOperation(name as never, input)).rejects.toThrow(message);
    expect((await cluster.getStatus()).tableVersion).toBe(tableVersion);
  });
});

test("a drain and a pause persist across a coordinator change and a restart, and the history records each step", async () => {
  const cluster = await startCluster({ entities: [counter], nodeCount: 3, routerCount: 0 });
  await cluster.runAdminOperation("pause");
  await cluster.runAdminOperation("drain", { node: "node-3" });
  await cluster.nodes[0].stop();
  await cluster.nodes[2].stop();
  await cluster.addNode({ name: "node-3" });
  await cluster.runAdminOperation("rebalance");
  expect(await getNodesByName(cluster)).toMatchObject({
    "node-2": { ringShare: 1, coordinator: true },
    "node-3": { state: "drained", shards: 0 },
  });
  expect((await cluster.getStatus()).paused).toBe(true);
  await expect(cluster.runAdminOperation("drain", { node: "node-2" })).rejects.toThrow("last active node");

  await cluster.runAdminOperation("undrain", { node: "node-3" });
  expect((await getNodesByName(cluster))["node-3"].ringShare).toBeCloseTo(0.5, 1);

  const { entries } = await cluster.runAdminOperation("history");
  const causeDescriptions = entries.flatMap(({ causes }) =>
    causes.map((cause) => cause.command ?? `${cause.kind} ${cause.node}`),
  );
  expect(causeDescriptions).toEqual(
    expect.arrayContaining([
      "join node-2",
      "rebalance --pause",
      "drain node-3",
      "drain node-1",
      "leave node-1",
    ]),
  );
  expect(entries.at(-1)).toMatchObject({
    causes: [{ kind: "operator", command: "undrain node-3" }],
    changes: [{ kind: "move", from: "node-2", to: "node-3", count: entries.at(-1).moves }],
  });
});

test("a drained node owns shards only while it is the last node", async () => {
  const cluster = await startCluster({ entities: [counter], nodeCount: 2 });
  await cluster.runAdminOperation("drain", { node: "node-2" });
  await cluster.nodes[0].stop();
  expect(await cluster.client.entity(counter, "a").add()).toBe(1);
  await cluster.addNode();
  await waitUntil(async () => (await getNodesByName(cluster))["node-2"].state === "drained");
});

test("1 of 2 concurrent drains is rejected if both together would leave no active node", async () => {
  const cluster = await startCluster({ entities: [counter], nodeCount: 2, routerCount: 0 });
  const results = await Promise.allSettled(
    ["node-1", "node-2"].map((node) => cluster.runAdminOperation("drain", { node })),
  );
  expect(results.map(({ status }) => status).sort()).toEqual(["fulfilled", "rejected"]);
});
