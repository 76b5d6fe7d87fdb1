import { expect, test } from "vitest";
import { createBlockingEntity } from "../fixtures/blocking-entity.ts";
import { counter } from "../fixtures/counter.ts";
import { overrideFirstNodeRuntime, startCluster } from "../harness/in-process-cluster.ts";
import { createManualTimers, createRuntimeWithDelays } from "../support/runtimes.ts";
import { createSequence } from "../support/sequence.ts";
import { waitUntil } from "../support/wait-until.ts";

const DEACTIVATION_GRACE_MS = 1000;

test.for([
  { timing: "within the deactivation grace period", exceedsGracePeriod: false },
  { timing: "after the handoff", exceedsGracePeriod: true },
])(
  "commands that are running when a node joins commit once if they finish $timing",
  async ({ exceedsGracePeriod }) => {
    const { blocker, signals, unblock, unblockAfterTest } = createBlockingEntity();
    const { runtime, pendingTimers, fireTimers } = createManualTimers(
      (delayMs) => delayMs === DEACTIVATION_GRACE_MS,
    );
    const cluster = await startCluster({
      entities: [blocker],
      overrideEnvironment: overrideFirstNodeRuntime(runtime),
    });
    unblockAfterTest();
    const writes = cluster.storeSpy.recordOperations("put", "entity/");
    const ids = createSequence(30).map(String);
    const replies = Promise.all(ids.map((id) => cluster.client.entity(blocker, id).wait()));
    await waitUntil(() => signals.length === ids.length);

    await cluster.addNode();
    await waitUntil(() => pendingTimers.size);
    expect((await cluster.getStatus()).shards.moving).toBeGreaterThan(0);
    if (exceedsGracePeriod) {
      fireTimers();
      await cluster.waitUntilStable();
    }
    unblock();

    expect(await replies).toEqual(ids.map(() => 1));
    await cluster.waitUntilStable();
    const locations = await Promise.all(ids.map((id) => cluster.locateEntity(blocker, id)));
    const movedCount = locations.filter(({ node }) => node === "node-2").length;
    expect(movedCount).toBeGreaterThan(0);
    expect(signals.filter((signal) => signal.aborted)).toHaveLength(exceedsGracePeriod ? movedCount : 0);
    expect(writes.keys.toSorted()).toEqual(ids.map((id) => `entity/blocker/${id}`).sort());
    expect(await Promise.all(ids.map((id) => cluster.client.entity(blocker, id).count()))).toEqual(
      ids.map(() => 1),
    );
  },
);

test("an entity that moves away and back reads what the other node committed", async () => {
  const cluster = await startCluster({ entities: [counter], nodeCount: 2 });
  const entity = cluster.client.entity(counter, "a");
  await cluster.moveEntity(counter, "a", "node-1");
  expect(await entity.add()).toBe(1);
  await cluster.moveEntity(counter, "a", "node-2");
  const writes = cluster.storeSpy.recordOperations("put", "entity/", { server: "node-2" });
  expect(await entity.add()).toBe(2);
  expect(writes.keys).toHaveLength(1);
  await cluster.moveEntity(counter, "a", "node-1");
  expect(await entity.count()).toBe(2);
});

/** The coordinator advances a handoff once per round, so delays under 200 ms are divided by 10. */
const FAST_COORDINATOR_RUNTIME = createRuntimeWithDelays((delayMs) =>
  delayMs < 200 ? delayMs / 10 : delayMs,
);

test.for([{ direct: false }, { direct: true }])(
  "10,000 increments across 20 moves count exactly 10,000 (direct: $direct)",
  async ({ direct }) => {
    const cluster = await startCluster({
      entities: [counter],
      nodeCount: 2,
      routerCount: 2,
      overrideEnvironment: overrideFirstNodeRuntime(FAST_COORDINATOR_RUNTIME),
    });
    await cluster.runAdminOperation("pause");
    await cluster.moveEntity(counter, "a", "node-1");
    const entity = (await cluster.connect({ direct })).entity(counter, "a");
    const replies: number[] = [];
    for (const round of createSequence(20)) {
      // 250 calls are uncommitted when the shard is fenced. Another 250 race the handoff in bursts of 25.
      const sendBurst = async (callCount: number) =>
        replies.push(...(await Promise.all(createSequence(callCount).map(() => entity.add()))));
      const sendSmallBursts = async () => {
        for (const _ of createSequence(10)) await sendBurst(25);
      };
      const writes = cluster.storeSpy.blockOperations("put", "entity/");
      const blockedBurst = sendBurst(250);
      await waitUntil(() => writes.keys.length);
      const handoffDone = cluster.moveEntity(counter, "a", `node-${1 + (round % 2)}`);
      await waitUntil(async () =>
        (await cluster.tableCache.readLatest())!.shards.some(({ handoff }) => handoff?.fencedAtVersion),
      );
      writes.release();
      await Promise.all([handoffDone, blockedBurst, sendSmallBursts()]);
    }
    expect(replies.sort((left, right) => left - right)).toEqual(createSequence(10_000));
    expect(await entity.count()).toBe(10_000);
  },
);
