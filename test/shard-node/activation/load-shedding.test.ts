import { expect, test } from "vitest";
import { sleep } from "../../../core/runtime.ts";
import { defineEntity } from "../../../entity/index.ts";
import { RECORD_PREFIX } from "../../../store/records/keys.ts";
import { defineCounter } from "../../harness/simulated/item-entity.ts";
import { SentCallCounter } from "../../harness/simulated/sent-call-counter.ts";
import { startFixedLatencyCluster, type StartOptions } from "../../harness/simulated/start-cluster.ts";
import { createArray } from "../../support/create-array.ts";
import { captureRejection } from "../../support/outcomes.ts";

const HANDLER_MS = 10;
const CAPACITY_PER_SECOND = 1000 / HANDLER_MS;

/** The commands `compute` and `sleep` each take `HANDLER_MS`, but only `compute` blocks other entities. */
async function setUpWorkers(clusterOptions: StartOptions = {}) {
  const stats = { runCount: 0 };
  const worker = defineEntity({
    name: "worker",
    durable: false,
    initial: () => 0,
    commands: {
      compute() {
        cluster.timing.consumeCpu(HANDLER_MS);
        return ++stats.runCount;
      },
      sleep: () => sleep(cluster.runtime, HANDLER_MS).then(() => ++stats.runCount),
      ping() {},
    },
  });
  const cluster = await startFixedLatencyCluster({ entities: [worker], ...clusterOptions });
  return { cluster, worker, stats, hotWorker: cluster.client.entity(worker, "hot") };
}

/** Returns a durable counter. `getWriteLatencyMs` is called for each write of its record. */
async function setUpSlowWrites(getWriteLatencyMs: () => number) {
  const definition = defineCounter({ name: "counter", durable: true });
  const cluster = await startFixedLatencyCluster({
    entities: [definition],
    overrideEnvironment({ store, runtime }) {
      const put = store.put.bind(store);
      store.put = async (key, ...parameters) => {
        if (key.startsWith(RECORD_PREFIX)) await sleep(runtime, getWriteLatencyMs());
        return put(key, ...parameters);
      };
      return { store };
    },
  });
  return { cluster, counter: cluster.client.entity(definition, "one") as any };
}

test.each([
  ["compute", 1],
  ["sleep", 1],
  ["compute", 20],
  ["compute", 60],
  ["compute", 5000],
] as const)(
  "at 5 times capacity, %s on %i entities keeps its goodput and sheds the excess early",
  async (method, entityCount) => {
    const { cluster, worker, stats } = await setUpWorkers();
    const { errors } = cluster.load;
    let replyCount = 0;
    cluster.load.startPoisson(5 * CAPACITY_PER_SECOND, async () => {
      const entity = cluster.client.entity(worker, `${cluster.random.nextInteger(entityCount)}`);
      await entity[method](undefined, { timeoutMs: 1000 });
      replyCount++;
    });
    await cluster.advance(2000);
    replyCount = stats.runCount = errors.length = 0;
    await cluster.advance(3000);
    expect(replyCount).toBeGreaterThan(0.9 * 3 * CAPACITY_PER_SECOND);
    expect(stats.runCount - replyCount).toBeLessThan(10);
    expect(errors.filter(({ code }) => code === "overloaded").length).toBeGreaterThan(0.9 * errors.length);
  },
);

test("a call whose deadline passes in the mailbox never runs", async () => {
  const { cluster, hotWorker, stats } = await setUpWorkers();
  await cluster.runUntil(
    Promise.allSettled(createArray(100, () => hotWorker.sleep(undefined, { timeoutMs: 200 }))),
  );
  await cluster.advance(1000);
  expect(stats.runCount).toSatisfy((count) => count > 15 && count <= 20);
});

test.each(["compute", "sleep"] as const)(
  "overloading one entity with %s neither sheds nor starves calls to another entity",
  async (method) => {
    const { cluster, worker, stats } = await setUpWorkers();
    const hotWorker = (await cluster.connectClient()).entity(worker, "hot");
    cluster.load.startPoisson(5 * CAPACITY_PER_SECOND, () =>
      hotWorker[method](undefined, { timeoutMs: 1000 }),
    );
    await cluster.advance(1500);
    for (let index = 0; index < 20; index++) {
      const runCountBefore = stats.runCount;
      await cluster.runUntil(cluster.client.entity(worker, "cold").ping(undefined, { timeoutMs: 1000 }));
      // `consumeCpu` also delays the client and the router, at every network hop.
      expect(stats.runCount - runCountBefore).toBeLessThan(15);
    }
    expect(cluster.load.errors.length).toBeGreaterThan(100);
  },
);

test("under overload a client sends calls evenly, in few frames and without retries", async () => {
  const sentCalls = new SentCallCounter();
  const { cluster, hotWorker, stats } = await setUpWorkers({
    overrideEnvironment: sentCalls.overrideEnvironment,
  });
  const getSentCount = () => sentCalls.getCount(cluster.routerAddresses[0]);
  const sentCountsPerMs: number[] = [];
  for (let elapsedMs = 0; elapsedMs < 1500; elapsedMs++) {
    const sentCountBefore = getSentCount();
    hotWorker.sleep(undefined, { timeoutMs: 1000 }).catch(() => {});
    await cluster.advance(1);
    sentCountsPerMs.push(getSentCount() - sentCountBefore);
  }
  const batchSizes = sentCountsPerMs.slice(500).filter((count) => count > 0);
  expect(Math.max(...batchSizes)).toBeLessThan(15);
  expect(batchSizes.length).toBeLessThan(250);
  expect(getSentCount()).toSatisfy((count) => count > 1485 && count <= 1500);
  expect(stats.runCount).toBeGreaterThan(0.95 * 1.5 * CAPACITY_PER_SECOND);
});

test("with the default timeout, excess calls that queue in the client are shed early", async () => {
  const { cluster, hotWorker, stats } = await setUpWorkers();
  const { errors } = cluster.load;
  cluster.load.startPoisson(10 * CAPACITY_PER_SECOND, () => hotWorker.sleep());
  await cluster.advance(5000);
  expect(errors.length).toBeGreaterThan(1000);
  expect(new Set(errors.map(({ code, applied }) => `${code}, ${applied}`))).toEqual(
    new Set(["overloaded, no"]),
  );
  expect(stats.runCount).toBeGreaterThan(0.95 * 5 * CAPACITY_PER_SECOND);
});

test("a batch that can meet its deadline is not shed, and a loop of shed calls does not block the event loop", async () => {
  const { cluster, hotWorker } = await setUpWorkers();
  const batch = Promise.all(createArray(600, () => hotWorker.sleep()));
  await cluster.advance(500);
  const errorMessages: string[] = [];
  const loopEndsAt = cluster.runtime.now() + 20;
  while (cluster.runtime.now() < loopEndsAt && errorMessages.length < 100) {
    const error = await cluster.runUntil(captureRejection(hotWorker.sleep(undefined, { timeoutMs: 1000 })));
    errorMessages.push(error.message);
  }
  expect(errorMessages.length).toBeLessThan(100);
  expect(errorMessages[0]).toMatch(
    /would exceed timeoutMs \(1000\) behind the \d+ calls that this client has queued/,
  );
  expect(await cluster.runUntil(Promise.all([batch, hotWorker.sleep()]))).toEqual([
    createArray(600, (index) => index + 1),
    601,
  ]);
});

test("2 consecutive slow writes shed no call that can still meet its deadline", async () => {
  const writeLatencies: number[] = [];
  const { cluster, counter } = await setUpSlowWrites(() => writeLatencies.shift() ?? 0);
  const stopLoad = cluster.load.startPoisson(500, () => counter.add());
  await cluster.advance(500);
  writeLatencies.push(2500, 2500);
  await cluster.advance(6000);
  stopLoad();
  await cluster.advance(1000);
  expect({ writeLatencies, errorCount: cluster.load.errors.length }).toEqual({
    writeLatencies: [],
    errorCount: 0,
  });
});

test("excess calls to a durable entity, which replies in batches, are shed before they time out", async () => {
  const { cluster, counter } = await setUpSlowWrites(() => 200);
  cluster.load.startPoisson(4000, () => counter.add(undefined, { timeoutMs: 4000 }));
  await cluster.advance(10_000);
  expect(new Set(cluster.load.errors.map(({ code }) => code))).toEqual(new Set(["overloaded"]));
});
