import { expect, test } from "vitest";
import { systemRuntime } from "../../../core/runtime.ts";
import { createBlockingEntity } from "../../fixtures/blocking-entity.ts";
import { counter } from "../../fixtures/counter.ts";
import {
  type InProcessCluster,
  overrideFirstNodeRuntime,
  startCluster,
} from "../../harness/in-process-cluster.ts";
import { captureRejection, trackSettlement } from "../../support/outcomes.ts";
import { createSequence, runConcurrently } from "../../support/sequence.ts";
import { waitUntil } from "../../support/wait-until.ts";

/** A stream preserves order, so this reply arrives after the reply to every earlier call that the node can answer. */
const waitForEarlierReplies = ({ client }: InProcessCluster) =>
  captureRejection((client.entity(counter, "other") as any).noSuchMethod());

test("an entity's record is read once, on its first call, for any number of waiting calls", async () => {
  const cluster = await startCluster({ entities: [counter] });
  const reads = cluster.storeSpy.blockOperations("get", "entity/");
  const entity = cluster.client.entity(counter, "a");
  await waitForEarlierReplies(cluster);
  expect(reads.keys).toEqual([]);
  const replies = Promise.all([
    runConcurrently(200, () => entity.add()),
    runConcurrently(200, () => entity.exists()),
  ]);
  await waitForEarlierReplies(cluster);
  expect(reads.keys).toEqual(["entity/counter/a"]);

  const laterReads = cluster.storeSpy.recordOperations("get", "entity/");
  reads.release();
  expect((await replies)[0]).toEqual(createSequence(200));
  expect([await entity.add(), laterReads.keys]).toEqual([201, []]);
});

test("commands keep running while a write is in flight, and the next write commits them all", async () => {
  const { blocker, signals, unblock } = createBlockingEntity();
  unblock();
  const { client, storeSpy } = await startCluster({ entities: [blocker] });
  const writes = storeSpy.recordOperations("put", "entity/");
  const blockedWrites = storeSpy.blockOperations("put", "entity/");
  const entity = client.entity(blocker, "a");
  const firstCall = entity.wait();
  await waitUntil(() => blockedWrites.keys.length);
  const laterCalls = runConcurrently(300, () => entity.wait());
  await waitUntil(() => signals.length === 301);
  expect(writes.keys).toHaveLength(1);
  blockedWrites.release();
  expect([await firstCall, ...(await laterCalls)]).toEqual(createSequence(301));
  expect(writes.keys).toHaveLength(2);
});

test.for([{ afterwards: false }, { afterwards: true }])(
  "no reply exposes a state before the store has acknowledged it (write executed: $afterExecution)",
  async (options) => {
    const cluster = await startCluster({ entities: [counter] });
    const entity = cluster.client.entity(counter, "a");
    await entity.add();
    const blockedWrites = cluster.storeSpy.blockOperations("put", "entity/", options);
    const calls = [entity.add(), entity.add(0), captureRejection(entity.add(1n as never))].map((call) =>
      trackSettlement<unknown>(call),
    );
    await waitUntil(() => blockedWrites.keys.length);
    expect(await entity.count()).toBe(1);
    await waitForEarlierReplies(cluster);
    expect(calls.map((call) => call.isSettled)).toEqual([false, false, false]);
    blockedWrites.release();
    expect(await Promise.all(calls)).toMatchObject([2, 2, { code: "rejected" }]);
    expect(await entity.count()).toBe(2);
  },
);

test("replies are held while the lease is expired, and sent when it is renewed", async () => {
  let clockOffsetMs = 0;
  const runtime = { ...systemRuntime, now: () => systemRuntime.now() + clockOffsetMs };
  const cluster = await startCluster({
    entities: [counter],
    nodeOptions: { leaseMs: 2000 },
    overrideEnvironment: overrideFirstNodeRuntime(runtime),
  });
  const entity = cluster.client.entity(counter, "a");
  await entity.add();
  const renewals = cluster.storeSpy.blockOperations("put", "member/", { server: "node-1" });
  await waitUntil(() => renewals.keys.length);
  clockOffsetMs = 2000;

  const completedWrites = cluster.storeSpy.recordOperations("put", "entity/", { afterExecution: true });
  const calls = [trackSettlement(entity.count()), trackSettlement(entity.add())];
  await waitUntil(() => completedWrites.keys.length);
  await waitForEarlierReplies(cluster);
  expect(calls.map((call) => call.isSettled)).toEqual([false, false]);
  renewals.release();
  expect(await Promise.all(calls)).toEqual([1, 2]);
});

test("after a write conflict, the commands run again on the current record", async () => {
  const { client, store } = await startCluster({ entities: [counter] });
  const entity = client.entity(counter, "a");
  await entity.add();
  const { value, revision } = (await store.get("entity/counter/a"))!;
  await store.put("entity/counter/a", value.replace('{"count":1}', '{"count":6}'), revision);
  expect(await runConcurrently(3, () => entity.add())).toEqual([7, 8, 9]);
});

test("a query neither waits for a running command nor sees its changes", async () => {
  const { blocker, signals, unblock, unblockAfterTest } = createBlockingEntity();
  const { client } = await startCluster({ entities: [blocker] });
  unblockAfterTest();
  const entity = client.entity(blocker, "a");
  const command = entity.wait();
  await waitUntil(() => signals.length);
  expect(await entity.count()).toBe(0);
  unblock();
  expect(await command).toBe(1);
});
