import { expect, test } from "vitest";
import { getItem } from "../../harness/simulated/item-entity.ts";
import { type FixedLatencyCluster, startFixedLatencyCluster } from "../../harness/simulated/start-cluster.ts";
import { createArray } from "../../support/create-array.ts";

/** Sends `callsPerSecond[index]` through router `index`. `measureAdmittedRate` returns the total that succeeds. */
async function startLoadPerRouter(cluster: FixedLatencyCluster, callsPerSecond: number[], callOptions = {}) {
  let admittedCount = 0;
  const clients = await cluster.connectClients(callsPerSecond.length);
  const stopFunctions = clients.map((client, index) =>
    cluster.load.startPoisson(callsPerSecond[index], async () => {
      await getItem(client, "one").add(undefined, { timeoutMs: 50, ...callOptions });
      admittedCount++;
    }),
  );
  const measureAdmittedRate = async (durationMs: number) => {
    admittedCount = 0;
    await cluster.advance(durationMs);
    return (1000 * admittedCount) / durationMs;
  };
  return { measureAdmittedRate, stopFunctions };
}

test.each([
  ["cluster", 100, [300, 60, 10], 5000],
  ["entity", 100, [60, 60, 60], 5000],
  ["user", 4, [12, 6, 2], 25_000],
])(
  "the %s limit of %i is accurate to 10 percent when routers receive %j calls per second",
  async (kind, limit, callsPerSecond, durationMs) => {
    const cluster = await startFixedLatencyCluster({ limits: { [kind]: limit }, routerCount: 3 });
    const { measureAdmittedRate } = await startLoadPerRouter(cluster, callsPerSecond, { caller: "ann" });
    await cluster.advance(3000);
    expect(Math.abs((await measureAdmittedRate(durationMs)) / limit - 1)).toBeLessThan(0.1);
    const errorSummaries = cluster.load.errors.map(
      ({ code, applied, retryAfterMs }) => `${code} ${applied} ${retryAfterMs > 0}`,
    );
    expect(new Set(errorSummaries)).toEqual(new Set(["rate_limited no true"]));
  },
);

test("no call fails below the limit, even if the load on the routers is uneven", async () => {
  const cluster = await startFixedLatencyCluster({ limits: { cluster: 200 }, routerCount: 3 });
  await startLoadPerRouter(cluster, [140, 10, 1]);
  await cluster.advance(6000);
  expect(cluster.load.errors).toEqual([]);
});

test("the share of an unresponsive router is redistributed, and an idle cluster stores no demand", async () => {
  const cluster = await startFixedLatencyCluster({ limits: { cluster: 50 }, routerCount: 2 });
  const { measureAdmittedRate, stopFunctions } = await startLoadPerRouter(cluster, [100, 100]);
  await cluster.advance(2000);
  expect(cluster.records.listKeys("demand/")).toHaveLength(2);
  stopFunctions[1]();
  cluster.getProcess("router-2").pause();
  await cluster.advance(4000);
  expect(await measureAdmittedRate(3000)).toBeGreaterThan(45);
  stopFunctions[0]();
  await cluster.advance(9000);
  expect(cluster.records.listKeys("demand/")).toEqual([]);
});

test("user and entity limits are independent, and a limited call neither consumes a token nor runs", async () => {
  const cluster = await startFixedLatencyCluster({ limits: { user: 3, entity: 5 } });
  const countAdmittedCalls = async (id: string, caller: string | undefined) => {
    const calls = createArray(20, () =>
      getItem(cluster.client, id).add(undefined, { caller, timeoutMs: 50 }),
    );
    const results = await cluster.runUntil(Promise.allSettled(calls));
    return results.filter(({ status }) => status === "fulfilled").length;
  };
  expect(await countAdmittedCalls("a", "ann")).toBe(3);
  expect(await countAdmittedCalls("a", "bob")).toBe(2);
  expect(await countAdmittedCalls("b", "bob")).toBe(1);
  expect(await countAdmittedCalls("c", undefined)).toBe(5);
  await cluster.advance(1000);
  expect(await cluster.runUntil(getItem(cluster.client, "a").count())).toBe(5);
});

test("a live limit overrides the options of current and future routers until it is reset", async () => {
  const cluster = await startFixedLatencyCluster({ limits: { cluster: 20 } });
  await cluster.runAdminOperation("setLimits", { cluster: 60 });
  await cluster.addRouter({ limits: { cluster: 20 } });
  const { measureAdmittedRate } = await startLoadPerRouter(cluster, [60, 60]);
  for (const [liveLimit, minRate, maxRate] of [
    [undefined, 54, 66],
    ["off", 100, 140],
    ["reset", 18, 22],
  ] as const) {
    if (liveLimit) await cluster.runAdminOperation("setLimits", { cluster: liveLimit });
    await cluster.advance(3000);
    expect(await measureAdmittedRate(3000)).toSatisfy((rate) => rate > minRate && rate < maxRate);
  }
  for (const invalidInput of [{ cluster: 0 }, { user: "5" }, { users: 5 }, { ip: 1, entity: null }, 5])
    await expect(cluster.runAdminOperation("setLimits", invalidInput)).rejects.toMatchObject({
      code: "invalid_input",
    });
  expect(await cluster.runAdminOperation("limits")).toMatchObject({ inForce: { cluster: 20 }, live: {} });
  await expect(cluster.addRouter({ limits: { user: -1 } })).rejects.toMatchObject({ code: "invalid_input" });
});

test("direct clients and routed clients share the limit", async () => {
  const cluster = await startFixedLatencyCluster({ nodeCount: 2, limits: { cluster: 100 } });
  let admittedCount = 0;
  for (const client of [cluster.client, await cluster.connectClient({ direct: true })])
    cluster.load.startPoisson(150, async () => {
      await getItem(client, cluster.random.nextInteger(100)).add(undefined, { timeoutMs: 150 });
      admittedCount++;
    });
  await cluster.advance(3000);
  admittedCount = 0;
  await cluster.advance(4000);
  expect(Math.abs(admittedCount / 400 - 1)).toBeLessThan(0.1);
});
