import { expect, test } from "vitest";
import { selectStandbyNodes } from "../../cluster/membership/standby-nodes.ts";
import { defineEntity } from "../../entity/index.ts";
import { counter } from "../fixtures/counter.ts";
import { sleepResource } from "../harness/simulated/sleep-resource.ts";
import { type FixedLatencyCluster, startFixedLatencyCluster } from "../harness/simulated/start-cluster.ts";
import { runConcurrently } from "../support/sequence.ts";

const sleeper = defineEntity({
  name: "sleeper",
  initial: () => null,
  commands: { sleep: (ctx, durationMs: number) => ctx.use(sleepResource)(durationMs) },
});

/** The first letter of a node's name is its host. Hosts a and b are in zone "east". */
const addNode = (cluster: FixedLatencyCluster, name: string) =>
  cluster.addNode({ name, hostLabel: name[0], zone: name < "c" ? "east" : "west" });

async function startNodes(names: string[]) {
  const cluster = await startFixedLatencyCluster({ entities: [counter, sleeper], nodeCount: 0 });
  for (const name of names) await addNode(cluster, name);
  const listShardOwners = async () => {
    await cluster.advance(6000);
    const { nodes } = await cluster.runAdminOperation("status");
    return nodes.filter(({ shards }) => shards > 0).map(({ name }) => name);
  };
  await listShardOwners();
  return { cluster, listShardOwners };
}

test("a drain of a host or zone covers its present and future nodes, and fails no call", async () => {
  const { cluster, listShardOwners } = await startNodes(["a1", "a2", "b1", "c1"]);
  const addAll = () => runConcurrently(20, (id) => cluster.client.entity(counter, `${id}`).add());
  await cluster.runUntil(addAll());
  const plan = await cluster.runAdminOperation("drain", { host: "a" });
  expect(plan.after.nodes.filter(({ shards }) => shards > 0).map(({ name }) => name)).toEqual(["b1", "c1"]);
  expect(new Set(await cluster.runUntil(addAll()))).toEqual(new Set([2]));
  await addNode(cluster, "a3");
  expect(await listShardOwners()).toEqual(["b1", "c1"]);

  await cluster.runAdminOperation("drain", { zone: "east" });
  await cluster.runAdminOperation("undrain", { host: "a" });
  expect(await listShardOwners()).toEqual(["c1"]);
  const status = await cluster.runAdminOperation("status");
  expect(status).toMatchObject({ drained: [], drainedHosts: [], drainedZones: ["east"] });
  expect(status.nodes[0]).toMatchObject({ name: "a1", host: "a", zone: "east", state: "drained" });

  for (const [operation, input, message] of [
    ["drain", { zone: "west" }, 'cannot drain zone "west": it has the last active node'],
    ["drain", { host: "x" }, 'there is no host "x"; the cluster has "a", "b", "c"'],
    ["drain", { host: "a", zone: "east" }, "exactly 1 of node, host and zone; got host and zone"],
    ["undrain", { node: "b1" }, 'node "b1" is drained through zone "east"'],
  ] as const)
    await expect(cluster.runAdminOperation(operation, input)).rejects.toThrow(message);

  await cluster.runAdminOperation("undrain", { zone: "east" });
  expect(await listShardOwners()).toEqual(["a1", "a2", "b1", "c1", "a3"]);
});

test.for([
  ["a1 a2 a3 b1 b2 c1 d1", "b1 c1"],
  ["a1 a2 a3 b1 b2", "b1 a2"],
  ["a1 a2 a3 a4", "a2 a3"],
  ["a1", ""],
])("the standbys of %s are %s", ([joinOrder, expected]) => {
  const names = joinOrder.split(" ");
  const liveNodes = new Map<string, any>(names.map((name) => [name, { host: name[0] }]));
  expect(selectStandbyNodes(names, liveNodes).join(" ")).toBe(expected);
});

test("a handoff completes before any eviction when the host of the 3 oldest nodes fails", async () => {
  const { cluster } = await startNodes(["a1", "a2", "a3", "b1", "c1"]);
  const locateEntity = () => cluster.runAdminOperation("locate", { type: "sleeper", id: "x" });
  const { shard } = await locateEntity();
  await cluster.runAdminOperation("move", { shard, node: "b1" });
  await cluster.advance(1000);
  // The running command keeps the shard fenced until the host has failed.
  const reply = cluster.client.entity(sleeper, "x").sleep(400);
  await cluster.advance(10);
  await cluster.runAdminOperation("move", { shard, node: "c1" });
  await cluster.advance(300);
  for (const name of ["a1", "a2", "a3"]) cluster.killServer(cluster.servers.get(name)!);
  expect(await locateEntity()).toMatchObject({ node: "b1", movingTo: "c1" });
  await cluster.runUntil(reply);
  await cluster.advance(200);
  expect(await locateEntity()).toMatchObject({ node: "c1", movingTo: null });
  expect(cluster.records.readTable().nodes).toHaveLength(5);
});
