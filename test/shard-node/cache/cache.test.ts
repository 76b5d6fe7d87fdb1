import { expect, test } from "vitest";
import { sleep } from "../../../core/runtime.ts";
import { defineCache } from "../../../entity/index.ts";
import { startFixedLatencyCluster, type StartOptions } from "../../harness/simulated/start-cluster.ts";
import { createArray } from "../../support/create-array.ts";
import { captureRejection } from "../../support/outcomes.ts";

/** Caches `source.value`. A load reads it at its start and returns it 200 ms later. */
async function setUpCache(expiry: { ttlMs: number; staleMs?: number }, clusterOptions: StartOptions = {}) {
  const source = {
    value: 1,
    isDown: false,
    loadStartTimes: [] as number[],
    activeLoadCount: 0,
    maxActiveLoadCount: 0,
  };
  const prices = defineCache({
    name: "prices",
    ...expiry,
    async load() {
      const { value, isDown } = source;
      source.loadStartTimes.push(cluster.runtime.now());
      source.maxActiveLoadCount = Math.max(source.maxActiveLoadCount, ++source.activeLoadCount);
      await sleep(cluster.runtime, 200);
      source.activeLoadCount--;
      if (isDown) throw new Error("the source is down");
      return value;
    },
  });
  const cluster = await startFixedLatencyCluster({ entities: [prices], ...clusterOptions });
  return { cluster, source, prices, tea: cluster.client.entity(prices, "tea") };
}

test("more readers than the mailbox limit share 1 load, before and after expiry", async () => {
  const { cluster, source, prices } = await setUpCache({ ttlMs: 5000 }, { nodeCount: 2, routerCount: 2 });
  const clients = await cluster.connectClients(24);
  const readDistinctValues = async () => {
    const reads = clients.flatMap((client) => createArray(500, () => client.entity(prices, "tea").get()));
    return new Set(await cluster.runUntil(Promise.all(reads)));
  };
  expect(await readDistinctValues()).toEqual(new Set([1]));
  expect(source.loadStartTimes).toHaveLength(1);
  source.value = 2;
  await cluster.advance(5000);
  expect(await readDistinctValues()).toEqual(new Set([2]));
  expect(source.loadStartTimes).toHaveLength(2);
});

test("readers get the stale value during a refresh, but not after staleMs", async () => {
  const { cluster, source, tea } = await setUpCache({ ttlMs: 1000, staleMs: 2000 });
  await cluster.runUntil(tea.get());
  source.value = 2;
  await cluster.advance(1000);
  expect(await cluster.runUntil(Promise.all(createArray(50, () => tea.get())))).toEqual(
    createArray(50, () => 1),
  );
  expect(source).toMatchObject({ activeLoadCount: 1, loadStartTimes: { length: 2 } });
  await cluster.advance(250);
  expect(await cluster.runUntil(tea.get())).toBe(2);
  source.value = 3;
  await cluster.advance(2800);
  expect(await cluster.runUntil(tea.get())).toBe(3);
});

test("keys that were loaded together expire at different times, none later than ttlMs", async () => {
  const { cluster, source, prices } = await setUpCache({ ttlMs: 2000 });
  const readAllKeys = () =>
    Promise.all(createArray(40, (key) => cluster.client.entity(prices, `key-${key}`).get()));
  await cluster.runUntil(readAllKeys());
  await cluster.advance(1500);
  // 5 staggered generators read every key each 20 ms.
  for (let index = 0; index < 5; index++) {
    if (index > 0) await cluster.advance(20);
    cluster.load.startConstantRate(10, readAllKeys);
  }
  await cluster.advance(1000);
  const reloadDelays = source.loadStartTimes
    .slice(40)
    .map((startedAt) => startedAt - source.loadStartTimes[0]);
  expect(reloadDelays).toHaveLength(40);
  expect(Math.max(...reloadDelays)).toBeLessThan(2025);
  expect(Math.max(...reloadDelays) - Math.min(...reloadDelays)).toBeGreaterThan(100);
});

test("a reader that arrives more than ttlMs after a load started does not get that load's value", async () => {
  const { cluster, source, prices, tea } = await setUpCache({ ttlMs: 50 }, { routerCount: 2 });
  const directClient = await cluster.connectClient({ direct: true });
  const earlyRead = tea.get();
  await cluster.advance(150);
  source.value = 2;
  expect(await cluster.runUntil(Promise.all([earlyRead, directClient.entity(prices, "tea").get()]))).toEqual([
    1, 2,
  ]);
});

test("a failing load backs off, reports retryAfterMs and recovers", async () => {
  const { cluster, source, tea } = await setUpCache({ ttlMs: 60_000 });
  source.isDown = true;
  const stopLoad = cluster.load.startPoisson(50, () => tea.get());
  await cluster.advance(15_000);
  stopLoad();
  expect(cluster.load.errors.length).toBeGreaterThan(600);
  expect(source.loadStartTimes.length).toBeLessThan(12);
  const error = await cluster.runUntil(captureRejection(tea.get()));
  expect(error).toMatchObject({ code: "rejected", cause: { message: "the source is down" } });
  source.isDown = false;
  await cluster.advance(error.retryAfterMs!);
  expect(await cluster.runUntil(tea.get())).toBe(1);
});

test.each(["the same", "another"])(
  "a load in flight cannot undo invalidate, for a reader on %s client",
  async (readerClient) => {
    const { cluster, source, prices, tea } = await setUpCache({ ttlMs: 60_000 });
    const reader =
      readerClient === "another"
        ? (await cluster.connectClient({ direct: true })).entity(prices, "tea")
        : tea;
    const earlyRead = tea.get();
    await cluster.advance(100);
    source.value = 2;
    await cluster.runUntil(tea.invalidate());
    expect(await cluster.runUntil(Promise.all([earlyRead, reader.get()]))).toEqual([1, 2]);
    expect(await cluster.runUntil(tea.get())).toBe(2);
    expect(source).toMatchObject({ maxActiveLoadCount: 1, loadStartTimes: { length: 2 } });
  },
);

test("a node runs at most 64 concurrent loads of a cache, and skips loads whose readers have timed out", async () => {
  const { cluster, source, prices } = await setUpCache({ ttlMs: 60_000 });
  const readKey = (key: string) => cluster.client.entity(prices, key).get(undefined, { timeoutMs: 1100 });
  await cluster.runUntil(Promise.allSettled(createArray(2000, (index) => readKey(`key-${index}`))));
  expect(await cluster.runUntil(readKey("last"))).toBe(1);
  expect(source.maxActiveLoadCount).toBe(64);
  expect(source.loadStartTimes.length).toBeLessThan(500);
});

test("cached values count towards maxMemoryBytes even if their readers have timed out", async () => {
  let loadCount = 0;
  const pages = defineCache({
    name: "pages",
    ttlMs: 600_000,
    load: () => sleep(cluster.runtime, 2000).then(() => `${++loadCount}`.padEnd(100_000)),
  });
  const cluster = await startFixedLatencyCluster({ entities: [pages], maxMemoryBytes: 1_000_000 });
  const readAllKeys = (timeoutMs: number) => {
    const reads = createArray(20, (key) =>
      cluster.client.entity(pages, `${key}`).get(undefined, { timeoutMs }),
    );
    return cluster.runUntil(Promise.allSettled(reads));
  };
  await readAllKeys(1000);
  await cluster.advance(3000);
  expect(loadCount).toBe(20);
  await readAllKeys(10_000);
  expect(loadCount).toBeGreaterThanOrEqual(34);
});

test.each([{ ttlMs: 0 }, { ttlMs: 10, staleMs: -1 }, { ttlMs: 10, ttl: 1 }, { ttlMs: 10, load: 1 }])(
  "defineCache rejects the options %o",
  (options) => {
    expect(() => defineCache({ name: "invalid", load: () => 1, ...options } as never)).toThrow(
      expect.objectContaining({ code: "invalid_input" }),
    );
  },
);
