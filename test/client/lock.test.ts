import { expect, test } from "vitest";
import type { HeldLock } from "../../client/types.ts";
import { sleep } from "../../core/runtime.ts";
import { lockEntity } from "../../entity/system/lock.ts";
import { RECORD_PREFIX } from "../../store/records/keys.ts";
import { createTestCluster } from "../../testing/index.ts";
import { counter } from "../fixtures/counter.ts";
import { incrementItem } from "../harness/simulated/item-entity.ts";
import { SentCallCounter } from "../harness/simulated/sent-call-counter.ts";
import { startFastForwardCluster, startFixedLatencyCluster } from "../harness/simulated/start-cluster.ts";
import { createArray } from "../support/create-array.ts";
import { HOUR_MS } from "../support/durations.ts";
import { captureRejection } from "../support/outcomes.ts";

test("waiters acquire the lock in order with increasing tokens, and a release notifies only 1 waiter", async () => {
  const cluster = await startFixedLatencyCluster({ nodeCount: 2 });
  const grants: [waiterIndex: number, token: number][] = [];
  const options = { ttlMs: HOUR_MS };
  let heldLock = await cluster.runUntil(cluster.client.lock("job", options));
  const firstToken = heldLock.token;
  for (const [waiterIndex, client] of (await cluster.connectClients(12)).entries()) {
    void client.lock("job", options).then((lock) => grants.push([waiterIndex, (heldLock = lock).token]));
    await cluster.advance(10);
  }
  let writeCount = 0;
  cluster.database.onWrite((key) => key.startsWith(RECORD_PREFIX) && writeCount++);
  for (let releaseCount = 1; releaseCount <= 12; releaseCount++) {
    const { signal } = heldLock;
    await cluster.runUntil(heldLock.release());
    await cluster.advance(50);
    expect({ grantCount: grants.length, isAborted: signal.aborted }).toEqual({
      grantCount: releaseCount,
      isAborted: true,
    });
  }
  expect(grants).toEqual(createArray(12, (waiterIndex) => [waiterIndex, firstToken + waiterIndex + 1]));
  // Every notified waiter writes to the lock. Each grant takes 3 writes: the release, its completed send and 1 acquire.
  expect(writeCount).toBeGreaterThan(12);
  expect(writeCount).toBeLessThanOrEqual(3 * 12);
});

test("a holder renews at jittered intervals, and keeps the lock while its node drains", async () => {
  const cluster = await startFixedLatencyCluster({ nodeCount: 2 });
  const heldLock = await cluster.runUntil(cluster.client.lock("job", { ttlMs: 1500 }));
  const renewalTimes: number[] = [];
  const stopRecording = cluster.database.onWrite(
    (key) => key.startsWith(RECORD_PREFIX) && renewalTimes.push(cluster.runtime.now()),
  );
  await cluster.advance(5000);
  stopRecording();
  const intervals = renewalTimes
    .slice(1)
    .map((renewedAt, index) => Math.round(renewedAt - renewalTimes[index]));
  expect(new Set(intervals).size).toBeGreaterThan(5);
  const { node } = await cluster.runAdminOperation("locate", { type: lockEntity.name, id: "job" });
  await cluster.stopNode(node);
  const controller = new AbortController();
  const waiterError = captureRejection(
    cluster.client.lock("job", { ttlMs: 1500, signal: controller.signal }),
  );
  await cluster.advance(4000);
  controller.abort();
  expect(await cluster.runUntil(waiterError)).toMatchObject({ code: "cancelled" });
  expect(heldLock.signal.aborted).toBe(false);
  await cluster.runUntil(heldLock.release());
  // The cancelled waiter consumed no token.
  expect((await cluster.runUntil(cluster.client.lock("job"))).token).toBe(heldLock.token + 1);
});

test.each([0, 60_000])(
  "the signal of a disconnected holder aborts before the next grant, after a wall clock step of %i ms",
  async (skewMs) => {
    const cluster = await startFixedLatencyCluster({
      routerCount: 2,
      // Wall clock timers fire at least every 50 ms, so the node notices the step almost immediately.
      overrideEnvironment: ({ runtime }) => ({
        runtime: {
          ...runtime,
          setWallClockTimeout: (wallMs, callback) =>
            runtime.setWallClockTimeout(Math.min(wallMs, runtime.wallNow() + 50), callback),
        },
      }),
    });
    const [holder, waiter] = await cluster.connectClients(2);
    const heldLock = await cluster.runUntil(holder.lock("job", { ttlMs: 3000 }));
    cluster.disconnectRouter("router-1");
    cluster.setWallClockSkew(skewMs);
    const nextLock = await cluster.runUntil(waiter.lock("job", { ttlMs: 300 }));
    expect(heldLock.signal.reason?.message).toContain("could not be renewed");
    expect(nextLock.token).toBeGreaterThan(heldLock.token);
  },
);

test("an unresponsive waiter loses its queue position, and closing a client releases its locks", async () => {
  const cluster = await startFixedLatencyCluster();
  const [holder, unresponsiveWaiter] = await cluster.connectClients(2);
  const { token } = await cluster.runUntil(holder.lock("job"));
  void unresponsiveWaiter.lock("job", { ttlMs: 1000 });
  await cluster.advance(100);
  unresponsiveWaiter.process.pause();
  const nextLock = cluster.client.lock("job");
  await cluster.advance(1000);
  await cluster.runUntil(holder.close());
  expect((await cluster.runUntil(nextLock)).token).toBe(token + 1);
});

test("invalid options are rejected, and an invalid request cannot block the queue", async () => {
  const cluster = await startFixedLatencyCluster();
  const expectErrorCode = async (call: Promise<unknown>, code: string) =>
    expect(await cluster.runUntil(captureRejection(call))).toMatchObject({ code });
  for (const [name, options] of [
    ["", {}],
    ["job", { ttlMs: 1 }],
    ["job", { ttl: 1 }],
    ["job", { signal: 1 }],
  ] as const)
    await expectErrorCode(cluster.client.lock(name, options as never), "invalid_input");
  const heldLock = await cluster.runUntil(cluster.client.lock("job"));
  for (const request of [
    { id: "", ttlMs: 1000 },
    { id: "x", ttlMs: Infinity },
  ])
    await expectErrorCode(cluster.client.entity(lockEntity, "job").acquire(request), "rejected");
  await cluster.runUntil(heldLock.release());
});

test("a waiter above the limit and an invalid request get declared errors, which are not logged", async () => {
  const waiters = createArray(1000, (index) => [`${index}`, HOUR_MS, HOUR_MS]);
  await using cluster = await createTestCluster({
    entities: [counter],
    now: 0,
    seed: [{ definition: lockEntity, id: "job", state: { token: 1, holder: "holder", waiters } }],
  });
  const acquireLock = (id: string) =>
    cluster.client.entity(lockEntity, "job").acquire({ id, ttlMs: HOUR_MS });
  const errors = [await captureRejection(acquireLock("last")), await captureRejection(acquireLock(""))];
  expect(errors.map(({ code, cause, errorId }) => [code, cause, errorId])).toMatchObject([
    ["rejected", { name: "TooManyWaiters" }, undefined],
    ["rejected", { name: "InvalidLockRequest" }, undefined],
  ]);
});

test("a rate-limited waiter keeps its queue position", async () => {
  const cluster = await startFixedLatencyCluster({ limits: { entity: 5 } });
  const heldLock = await cluster.runUntil(cluster.client.lock("job", { ttlMs: HOUR_MS }));
  const waiter = await cluster.connectClient();
  const waiterResults = Promise.allSettled([waiter.lock("job", { ttlMs: 3000 })]);
  await cluster.advance(500);
  const stopLoad = cluster.load.startPoisson(100, () =>
    waiter.entity(lockEntity, "job").release("unknown-id"),
  );
  await cluster.advance(4000);
  stopLoad();
  await cluster.advance(2000);
  await cluster.runUntil(heldLock.release());
  expect(await cluster.runUntil(waiterResults)).toMatchObject([
    { status: "fulfilled", value: { token: heldLock.token + 1 } },
  ]);
});

test("rate-limited waiters do not starve renewals, releases and grants", async () => {
  const cluster = await startFixedLatencyCluster({ limits: { entity: 5 } });
  const heldLock = await cluster.runUntil(cluster.client.lock("job"));
  const releaseAfterWork = (lock: HeldLock) => sleep(cluster.runtime, 100).then(() => lock.release());
  const waiterTasks: Promise<unknown>[] = [];
  let failedWaiterCount = 0;
  for (const waiter of await cluster.connectClients(40)) {
    waiterTasks.push(waiter.lock("job").then(releaseAfterWork, () => failedWaiterCount++));
    await cluster.advance(300);
  }
  await cluster.advance(30_000);
  expect(heldLock.signal.reason).toBeUndefined();
  const releasedAt = cluster.runtime.now();
  await cluster.runUntil(Promise.all([heldLock.release(), ...waiterTasks]));
  expect(cluster.runtime.now() - releasedAt).toBeLessThan(60_000);
  // These waiters were rate limited before they had a queue position.
  expect(failedWaiterCount).toBeLessThan(10);
});

test("holders back off when their renewals are rate limited", async () => {
  const sentCalls = new SentCallCounter();
  const limits = { cluster: 100 };
  const cluster = await startFixedLatencyCluster({
    limits,
    overrideEnvironment: sentCalls.overrideEnvironment,
  });
  for (let index = 0; index < 50; index++) await cluster.runUntil(cluster.client.lock(`${index}`));
  const loadClient = await cluster.connectClient({ routers: [await cluster.addRouter({ limits })] });
  cluster.load.startPoisson(300, () => incrementItem(loadClient, cluster.random.nextInteger(50)));
  sentCalls.reset();
  await cluster.advance(8000);
  expect(sentCalls.getCount(cluster.routerAddresses[0])).toSatisfy((count) => count > 75 && count < 500);
});

test("an unused lock's record is collected, and its next token is still higher", async () => {
  const cluster = await startFastForwardCluster({});
  const firstLock = await cluster.client.lock("job");
  await firstLock.release();
  await cluster.client.entity(lockEntity, "never held").release("unknown");
  await cluster.advance(23 * HOUR_MS);
  expect(cluster.records.listKeys(RECORD_PREFIX)).toHaveLength(2);
  for (let hour = 0; hour < 8; hour++) await cluster.advance(HOUR_MS);
  expect([...cluster.records.listKeys(RECORD_PREFIX), ...cluster.records.listPendingWorkIndex()]).toEqual([]);
  expect((await cluster.client.lock("job")).token).toBeGreaterThan(firstLock.token);
});
