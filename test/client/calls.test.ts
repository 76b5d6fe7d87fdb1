import { getEventListeners } from "node:events";
import { describe, expect, test } from "vitest";
import type { Runtime } from "../../core/runtime.ts";
import { createBlockingEntity } from "../fixtures/blocking-entity.ts";
import { counter } from "../fixtures/counter.ts";
import { startCluster } from "../harness/in-process-cluster.ts";
import { captureRejection, trackSettlement } from "../support/outcomes.ts";
import { CALL_TIMEOUT_MS, createAdjustableClock } from "../support/runtimes.ts";
import { createSequence, runConcurrently } from "../support/sequence.ts";
import { waitUntil } from "../support/wait-until.ts";

async function startBlockingEntity(runtime?: Runtime) {
  const fixture = createBlockingEntity();
  const cluster = await startCluster({ entities: [fixture.blocker], runtime });
  fixture.unblockAfterTest();
  return { ...fixture, cluster, entity: cluster.client.entity(fixture.blocker, "a") };
}

test.for([{ direct: false }, { direct: true }])(
  "one client's commands to an entity run in call order (direct: $direct)",
  async (options) => {
    const cluster = await startCluster({ entities: [counter], nodeCount: 2, routerCount: 2 });
    const client = await cluster.connect(options);
    const addAll = (id: number) =>
      runConcurrently(1500, (ordinal) =>
        client.entity(counter, `${id}`).add(1, ordinal % 10 ? {} : { idempotencyKey: `${ordinal}` }),
      );
    expect(await runConcurrently(4, addAll)).toEqual(createSequence(4).map(() => createSequence(1500)));
  },
);

describe("a deadline", () => {
  test("fails a running command, aborts its signal, discards its state and unblocks the mailbox", async () => {
    const { runtime, advancePastDeadlines } = createAdjustableClock();
    const { entity, signals, unblock } = await startBlockingEntity(runtime);
    await entity.add();
    const failure = trackSettlement(captureRejection(entity.wait("", { timeoutMs: CALL_TIMEOUT_MS })));
    await waitUntil(() => signals.length);
    await advancePastDeadlines();
    expect([failure.isSettled, signals[0].aborted]).toEqual([true, true]);
    expect(await failure).toMatchObject({ code: "timeout" });
    expect(await entity.add()).toBe(2);
    unblock();
    expect(await entity.add()).toBe(3);
  });

  test("prevents a queued command from running", async () => {
    const { runtime, advancePastDeadlines } = createAdjustableClock();
    const { entity, unblock } = await startBlockingEntity(runtime);
    const firstCall = entity.wait();
    const queuedCall = captureRejection(entity.add(undefined, { timeoutMs: CALL_TIMEOUT_MS }));
    // The node's timeout starts when the call arrives. The reply to a later query proves that it has arrived.
    await entity.count();
    await advancePastDeadlines();
    expect((await queuedCall).code).toBe("timeout");
    unblock();
    expect([await firstCall, await entity.add()]).toEqual([1, 2]);
  });

  test("reports applied: unknown while the write is in flight, and a retry with the same idempotency key gets the reply", async () => {
    const { runtime, advancePastDeadlines } = createAdjustableClock();
    const cluster = await startCluster({ entities: [counter], runtime });
    const entity = (await cluster.connect({ timeoutMs: CALL_TIMEOUT_MS })).entity(counter, "a");
    const blockedWrites = cluster.storeSpy.blockOperations("put", "entity/");
    const failure = trackSettlement(captureRejection(entity.add(5, { idempotencyKey: "k" })));
    await waitUntil(() => blockedWrites.keys.length);
    await advancePastDeadlines();
    expect(failure.isSettled).toBe(true);
    expect(await failure).toMatchObject({ code: "timeout", applied: "unknown" });
    blockedWrites.release();
    expect(await entity.add(5, { idempotencyKey: "k", timeoutMs: 30_000 })).toBe(5);
  });
});

describe("an abort signal", () => {
  test("that is already aborted prevents the call from being sent", async () => {
    const { entity } = await startBlockingEntity();
    const error = await captureRejection(entity.add(undefined, { signal: AbortSignal.abort("why") }));
    expect(error).toMatchObject({ code: "cancelled", applied: "no", cause: "why" });
    expect(await entity.add()).toBe(1);
  });

  test("cancels in-flight calls with applied: unknown, and calls queued by backpressure with applied: no", async () => {
    const { entity, signals, unblock } = await startBlockingEntity();
    const controller = new AbortController();
    const failures = runConcurrently(2000, () =>
      captureRejection(entity.wait("", { signal: controller.signal })),
    );
    await waitUntil(() => signals.length);
    expect(getEventListeners(controller.signal, "abort")).toHaveLength(1);
    controller.abort();
    const errors = await failures;
    expect(new Set(errors.map(({ code }) => code))).toEqual(new Set(["cancelled"]));
    const sentCount = errors.findIndex(({ applied }) => applied === "no");
    expect(sentCount).toBeGreaterThan(0);
    expect(errors.findLastIndex(({ applied }) => applied === "unknown")).toBe(sentCount - 1);
    expect(getEventListeners(controller.signal, "abort")).toHaveLength(0);
    unblock();
    expect(await entity.add()).toBeLessThanOrEqual(sentCount + 1);
  });
});

test("a burst that exceeds the mailbox limit is queued in the client, and no call fails", async () => {
  const { entity, signals, unblock } = await startBlockingEntity();
  const firstCall = entity.wait();
  const burst = runConcurrently(25_000, () => entity.add());
  await waitUntil(() => signals.length);
  unblock();
  await firstCall;
  expect(await burst).toEqual(createSequence(25_001).slice(1));
});

test("close() waits for pending calls and rejects new ones", async () => {
  const { cluster, entity, signals, unblock } = await startBlockingEntity();
  const call = entity.wait();
  await waitUntil(() => signals.length);
  const closed = trackSettlement(cluster.client.close());
  expect(await captureRejection(entity.add())).toMatchObject({
    code: "cancelled",
    applied: "no",
    message: "the client is closed",
  });
  await cluster.getStatus();
  expect(closed.isSettled).toBe(false);
  unblock();
  expect(await call).toBe(1);
  await closed;
});
