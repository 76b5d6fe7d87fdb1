import { expect, onTestFinished, test } from "vitest";
import { createClient } from "../../../client/create-client.ts";
import { ShardlingError } from "../../../core/errors.ts";
import { systemRuntime } from "../../../core/runtime.ts";
import { defineEntity } from "../../../entity/index.ts";
import { resolveNodeSettings } from "../../../shard-node/settings.ts";
import type { Store } from "../../../store/store.ts";
import { dialGrpc } from "../../../transport/grpc/client.ts";
import { counter, line } from "../../fixtures/counter.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { captureRejection, captureThrownError } from "../../support/outcomes.ts";
import { runConcurrently } from "../../support/sequence.ts";

test("a node whose definitions conflict with the type catalog cannot join, and adds no type", async () => {
  const cluster = await startCluster({ entities: [counter] });
  const incompatibleCounter = defineEntity({ name: "counter", id: ["tenant", "name"], initial: () => 0 });
  expect(
    (await captureRejection(cluster.addNode({ entities: [line, incompatibleCounter] }))).message,
  ).toMatch(/^counter is declared with .* never change/);
  const { nodes, types } = await cluster.getStatus();
  expect([nodes.map(({ name }) => name), Object.keys(types)]).toEqual([["node-1"], ["counter"]]);
  expect(await cluster.client.entity(counter, "a").add()).toBe(1);
});

test("a join moves a fair share of the keys, all to the new node, and entities with the same shard key stay together", async () => {
  const cluster = await startCluster({ entities: [counter, line], nodeCount: 2 });
  const getOwners = () =>
    runConcurrently(300, async (id) => (await cluster.locateEntity(counter, `${id}`)).node);
  const previousOwners = await getOwners();
  await cluster.addNode();
  await cluster.waitUntilStable();
  const currentOwners = await getOwners();
  const movedOwners = currentOwners.filter((node, index) => node !== previousOwners[index]);
  expect(new Set(movedOwners)).toEqual(new Set(["node-3"]));
  expect(Math.abs(movedOwners.length - 100)).toBeLessThan(35);

  const writes = cluster.storeSpy.recordOperations("put", "entity/", { server: "node-3" });
  await runConcurrently(300, (order) => cluster.client.entity(line, { order, line: 1 }).add());
  const orders = writes.keys
    .map((key) => Number(/"order":"(\d+)"/.exec(key)![1]))
    .sort((left, right) => left - right);
  expect(orders).toEqual(currentOwners.flatMap((node, index) => (node === "node-3" ? [index + 1] : [])));
});

test("a call made before any node has joined waits for one until its deadline", async () => {
  const cluster = await startCluster({ entities: [counter], nodeCount: 0 });
  // The client's clock is stopped, so only the router can time a call out. After a client timeout the call might still run.
  const client = await createClient(
    { ...systemRuntime, now: () => 1 },
    { dial: dialGrpc },
    { routers: [cluster.routers[0].address] },
  );
  onTestFinished(() => client.close());
  const entity = client.entity(counter, "a");
  const pendingCall = entity.add();
  expect(await captureRejection(entity.add(1, { timeoutMs: 300 }))).toMatchObject({
    code: "unavailable",
    applied: "no",
  });
  await cluster.addNode();
  expect([await pendingCall, await entity.count()]).toEqual([1, 1]);
});

test.for<[string, object]>([
  ["there are no entities to host", { entities: { helper() {} } }],
  ["two different entities are named counter", { entities: [counter, { ...counter }] }],
  ["shardling.lock needs another name", { entities: [{ ...counter, name: "shardling.lock" }] }],
  ["shardling.mine needs another name", { entities: [{ ...counter, name: "shardling.mine" }] }],
  ['so --listen ("127.0.0.1:0") needs one other than 0', { advertise: "127.0.0.1:7401" }],
  ["leaseMs must be", { leaseMs: 1 }],
  ["weight must be", { weight: NaN }],
  ["is not an address", { listen: "7400" }],
  ["--advertise", { listen: "0.0.0.0:0" }],
])("invalid node options are rejected: %s", ([message, options]) => {
  expect(
    captureThrownError(() => resolveNodeSettings({ entities: [counter], ...options })).message,
  ).toContain(message);
});

test("a node and a router start although their first 2 store reads fail", async () => {
  const failFirstReads = (store: Store): Store => {
    let remainingFailures = 2;
    const outage = new ShardlingError("unavailable", "electing a leader");
    return { ...store, get: (key) => (remainingFailures-- > 0 ? Promise.reject(outage) : store.get(key)) };
  };
  const { client } = await startCluster({
    entities: [counter],
    overrideEnvironment: ({ store, leaseStore }) => ({
      store: failFirstReads(store),
      leaseStore: failFirstReads(leaseStore),
    }),
  });
  expect(await client.entity(counter, "a").add()).toBe(1);
});
