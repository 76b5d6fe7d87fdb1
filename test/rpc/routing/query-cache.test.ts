import { expect, test } from "vitest";
import { sleep } from "../../../core/runtime.ts";
import { defineEntity } from "../../../entity/index.ts";
import { startFixedLatencyCluster, type StartOptions } from "../../harness/simulated/start-cluster.ts";
import { createArray } from "../../support/create-array.ts";
import { captureRejection } from "../../support/outcomes.ts";

/** The cached query `read` takes 20 ms. */
async function setUpCachedQuery(
  cache: { ttlMs: number; staleMs?: number },
  clusterOptions: StartOptions = {},
) {
  const query = { runCount: 0, shouldThrow: false };
  const score = defineEntity({
    name: "score",
    initial: () => 0,
    commands: { add: (ctx) => ++ctx.state },
    queries: {
      readUncached: (ctx) => ctx.state,
      read: {
        cache,
        async run(ctx, label?: string) {
          const value = {
            points: ctx.state,
            readAt: cluster.runtime.now(),
            label,
            runNumber: ++query.runCount,
          };
          await sleep(cluster.runtime, 20);
          if (query.shouldThrow) throw new Error("injected failure");
          return value;
        },
      },
    },
  });
  const cluster = await startFixedLatencyCluster({ entities: [score], routerCount: 2, ...clusterOptions });
  return { cluster, score, query };
}

test.each([{ ttlMs: 500 }, { ttlMs: 500, staleMs: 300 }])(
  "with %o, the query runs once per router and ttlMs, and clients get no older value",
  async (cache) => {
    const { cluster, score, query } = await setUpCachedQuery(cache);
    const valueAges: number[] = [];
    for (const client of await cluster.connectClients(8)) {
      cluster.load.startPoisson(30, async () => {
        const calledAt = cluster.runtime.now();
        const { readAt } = await client.entity(score, "final").read();
        valueAges.push(calledAt - readAt);
      });
    }
    await cluster.advance(8000);
    expect(cluster.load.errors).toEqual([]);
    expect(valueAges.length).toBeGreaterThan(1500);
    expect(query.runCount).toBeLessThanOrEqual(2 * (8000 / 450 + 1));
    expect(Math.max(...valueAges)).toBeLessThanOrEqual(cache.ttlMs + (cache.staleMs ?? 0));
    expect(Math.max(...valueAges)).toBeGreaterThan(450);
  },
);

test.each([false, true])(
  "a client reads its own writes while others get the cached value (direct: %s)",
  async (direct) => {
    const { cluster, score } = await setUpCachedQuery({ ttlMs: 60_000 }, { routerCount: 1 });
    const writer = (await cluster.connectClient({ direct })).entity(score, "final");
    const reader = cluster.client.entity(score, "final");
    await cluster.runUntil(reader.read());
    for (let points = 1; points <= 5; points++) {
      // A read that is in flight during the write must not answer a read that starts after the write.
      const earlierRead = writer.read("x");
      await cluster.advance(5);
      await cluster.runUntil(writer.add());
      const values = await cluster.runUntil(Promise.all([writer.read("x"), writer.read(), earlierRead]));
      expect(values.slice(0, 2)).toMatchObject([{ points }, { points }]);
    }
    expect(await cluster.runUntil(Promise.all([reader.read(), reader.readUncached()]))).toMatchObject([
      { points: 0 },
      5,
    ]);
  },
);

test("the cache key includes the entity id and the input, also for a client that has only the type name", async () => {
  const { cluster, query } = await setUpCachedQuery({ ttlMs: 60_000 }, { routerCount: 1 });
  const readScore = (id: string, label: string) =>
    cluster.runUntil((cluster.client.entity("score", id) as any).read(label));
  const values = [
    await readScore("a", "x"),
    await readScore("a", "y"),
    await readScore("b", "x"),
    await readScore("a", "x"),
  ];
  expect(values).toMatchObject([
    { runNumber: 1 },
    { runNumber: 2, label: "y" },
    { runNumber: 3 },
    { runNumber: 1 },
  ]);
  expect(query.runCount).toBe(3);
});

test("coalesced reads share an error, and the error is not cached", async () => {
  const { cluster, score, query } = await setUpCachedQuery({ ttlMs: 60_000 });
  const entity = cluster.client.entity(score, "final");
  query.shouldThrow = true;
  const errors = await cluster.runUntil(Promise.all(createArray(300, () => captureRejection(entity.read()))));
  expect(new Set(errors.map((error) => error.code))).toEqual(new Set(["rejected"]));
  expect(query.runCount).toBe(2);
  query.shouldThrow = false;
  expect(await cluster.runUntil(entity.read())).toMatchObject({ points: 0 });
});

test("one user's rate_limited error does not fail another user's coalesced read", async () => {
  const { cluster, score } = await setUpCachedQuery(
    { ttlMs: 60_000 },
    { routerCount: 1, limits: { user: 0.01 } },
  );
  const entity = cluster.client.entity(score, "final");
  await cluster.runUntil(entity.readUncached(undefined, { caller: "limited" }));
  const reads = ["limited", "limited", "other"].map((caller) => entity.read(undefined, { caller }));
  expect(await cluster.runUntil(Promise.allSettled(reads))).toMatchObject([
    { reason: { code: "rate_limited" } },
    { reason: { code: "rate_limited" } },
    { status: "fulfilled" },
  ]);
});
