import { expect, test } from "vitest";
import type { CallOptions, Client } from "../../../client/index.ts";
import { defineEntity } from "../../../entity/index.ts";
import { SentCallCounter } from "../../harness/simulated/sent-call-counter.ts";
import {
  type FixedLatencyCluster,
  startFixedLatencyCluster,
  type StartOptions,
} from "../../harness/simulated/start-cluster.ts";
import { createArray } from "../../support/create-array.ts";
import { captureRejection } from "../../support/outcomes.ts";

/** `runTimes` records when each `view` command runs on the node. */
async function setUpCluster(clusterOptions: StartOptions = {}) {
  const runTimes: number[] = [];
  const page = defineEntity({
    name: "page",
    durable: false,
    initial: () => 0,
    commands: { view: () => runTimes.push(cluster.runtime.now()) },
  });
  const sentCalls = new SentCallCounter();
  const { overrideEnvironment } = sentCalls;
  const cluster = await startFixedLatencyCluster({
    entities: [page],
    overrideEnvironment,
    ...clusterOptions,
  });
  const viewPage = (id: string | number, options?: CallOptions, client: Client = cluster.client) =>
    client.entity(page, `${id}`).view(undefined, options);
  const getSentCount = (routerIndex = 0) => sentCalls.getCount(cluster.routerAddresses[routerIndex]);
  return { cluster, runTimes, sentCalls, viewPage, getSentCount };
}

async function runRouterOutage(cluster: FixedLatencyCluster, durationMs: number): Promise<void> {
  const reconnectRouter = cluster.disconnectRouter("router-1");
  await cluster.advance(durationMs);
  reconnectRouter();
}

test("a rate-limited call is retried after retryAfterMs, and only if that is before its deadline", async () => {
  const { cluster, runTimes, viewPage, getSentCount } = await setUpCluster({ limits: { entity: 0.5 } });
  await cluster.runUntil(viewPage("home", { timeoutMs: 1000 }));
  const error = await cluster.runUntil(captureRejection(viewPage("home", { timeoutMs: 1000 })));
  expect(error).toMatchObject({ code: "rate_limited", retryAfterMs: expect.closeTo(2000, -1) });
  await cluster.runUntil(viewPage("home", { timeoutMs: 30_000 }));
  expect(runTimes[1] - runTimes[0]).toBeGreaterThanOrEqual(2000);
  expect(getSentCount()).toBe(4);
});

test("retries stay within the retry budget when most calls are rate limited", async () => {
  const { cluster, viewPage, getSentCount } = await setUpCluster({ limits: { cluster: 10 } });
  await cluster.runUntil(Promise.allSettled(createArray(500, (id) => viewPage(id))));
  expect(getSentCount()).toSatisfy((count) => count >= 510 && count <= 512);
});

test("after a 10 s outage, clients deliver every call at less than 2 times the steady rate", async () => {
  const { cluster, runTimes, viewPage } = await setUpCluster();
  for (const client of await cluster.connectClients(10))
    cluster.load.startPoisson(5, () => viewPage(cluster.random.nextInteger(1000), undefined, client));
  await cluster.advance(3000);
  await runRouterOutage(cluster, 10_000);
  await cluster.advance(27_000);
  const peakCallsPerSecond = Math.max(
    ...runTimes.map(
      (windowStart, index) => runTimes.findLastIndex((time) => time < windowStart + 1000) - index,
    ),
  );
  expect(cluster.load.errors).toEqual([]);
  expect(runTimes.length).toBeGreaterThan(1900);
  expect(peakCallsPerSecond).toBeLessThan(100);
});

test("a backlog is sent oldest first, so an outage slightly shorter than the timeout fails no call", async () => {
  const { cluster, viewPage } = await setUpCluster();
  cluster.load.startPoisson(5, () => viewPage(cluster.random.nextInteger(100_000)));
  await cluster.advance(1000);
  await runRouterOutage(cluster, 25_000);
  await cluster.advance(20_000);
  expect(cluster.load.errors).toEqual([]);
});

test("a burst from the start of an outage is sent before its deadline", async () => {
  const { cluster, viewPage } = await setUpCluster();
  const reconnectRouter = cluster.disconnectRouter("router-1");
  const burst = Promise.all(createArray(300, (id) => viewPage(id)));
  for (let index = 0; index < 2; index++) {
    await cluster.advance(5100);
    void viewPage("later");
  }
  reconnectRouter();
  expect(await cluster.runUntil(burst)).toHaveLength(300);
});

test("a reconnected router's share of calls increases gradually", async () => {
  const { cluster, sentCalls, viewPage, getSentCount } = await setUpCluster({ routerCount: 2 });
  await runRouterOutage(cluster, 2000);
  cluster.load.startPoisson(100, () => viewPage(cluster.random.nextInteger(1000)));
  const measureShare = async (durationMs: number) => {
    sentCalls.reset();
    await cluster.advance(durationMs);
    return getSentCount(0) / (getSentCount(0) + getSentCount(1));
  };
  expect(await measureShare(3000)).toSatisfy((share) => share > 0 && share < 0.3);
  await cluster.advance(3000);
  expect(await measureShare(2000)).toBeCloseTo(0.5, 1);
});

test("a rate-limited live query polls again after retryAfterMs", async () => {
  const score = defineEntity({ name: "score", initial: () => 7, queries: { get: (ctx) => ctx.state } });
  const { cluster, getSentCount } = await setUpCluster({ entities: [score], limits: { entity: 0.01 } });
  await cluster.runUntil(cluster.client.entity(score, "final").get());
  const firstResult = cluster.client.watch(score, "final", "get").next();
  expect(await cluster.runUntil(firstResult)).toMatchObject({ value: 7 });
  expect(getSentCount()).toBeLessThanOrEqual(4);
});

test("a long backlog for one entity is not shed as overload when the outage ends", async () => {
  const { cluster, runTimes, viewPage } = await setUpCluster();
  cluster.load.startPoisson(50, () => viewPage("home"));
  await cluster.advance(1000);
  await runRouterOutage(cluster, 25_000);
  await cluster.advance(20_000);
  expect(cluster.load.errors).toEqual([]);
  expect(runTimes.length).toBeGreaterThan(1400);
});
