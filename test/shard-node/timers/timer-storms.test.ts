import { expect, test } from "vitest";
import { sleep } from "../../../core/runtime.ts";
import { defineEntity } from "../../../entity/index.ts";
import { RECORD_PREFIX } from "../../../store/records/keys.ts";
import { defineCounter } from "../../harness/simulated/item-entity.ts";
import { startFixedLatencyCluster, type StartOptions } from "../../harness/simulated/start-cluster.ts";
import { createArray } from "../../support/create-array.ts";

const SLOW_NODE_NAME = "slow-reader";

/** On a node named `SLOW_NODE_NAME`, each read of an entity record takes 1 ms. `reads` tracks their concurrency. */
async function setUpCluster(clusterOptions: StartOptions) {
  const reads = { activeCount: 0, maxActiveCount: 0 };
  const cluster = await startFixedLatencyCluster({
    ...clusterOptions,
    overrideEnvironment({ store, runtime }, host) {
      if (host !== SLOW_NODE_NAME) return undefined;
      const get = store.get.bind(store);
      store.get = async (key) => {
        if (!key.startsWith(RECORD_PREFIX)) return get(key);
        reads.maxActiveCount = Math.max(reads.maxActiveCount, ++reads.activeCount);
        await sleep(runtime, 1);
        reads.activeCount--;
        return get(key);
      };
      return { store };
    },
  });
  return { cluster, reads };
}

test("100,000 overdue timers on one node fire with bounded concurrency, and do not starve calls", async () => {
  const ENTITY_COUNT = 1000;
  const TIMERS_PER_ENTITY = 100;
  let firedCount = 0;
  const clock = defineEntity({
    name: "clock",
    initial: () => 0,
    commands: {
      scheduleTimers(ctx) {
        for (let index = 0; index < TIMERS_PER_ENTITY; index++)
          ctx.schedule(`${index}`, { method: "fire", afterMs: 5000 });
      },
      fire: () => firedCount++,
      ping() {},
    },
  });
  const { cluster, reads } = await setUpCluster({ entities: [clock] });
  await cluster.runUntil(
    Promise.all(createArray(ENTITY_COUNT, (id) => cluster.client.entity(clock, `${id}`).scheduleTimers())),
  );
  await cluster.stopNode("node-1");
  await cluster.advance(6000);
  expect(firedCount).toBe(0);

  const firedCountsPerCall: number[] = [];
  const callUntilAllFired = async () => {
    while (firedCount < ENTITY_COUNT * TIMERS_PER_ENTITY) {
      const firedCountBefore = firedCount;
      await cluster.client.entity(clock, "other").ping();
      if (firedCountBefore > 0) firedCountsPerCall.push(firedCount - firedCountBefore);
    }
  };
  const callLoop = callUntilAllFired();
  await cluster.addNode({ name: SLOW_NODE_NAME });
  await cluster.runUntil(callLoop);
  expect(firedCount).toBe(ENTITY_COUNT * TIMERS_PER_ENTITY);
  expect(reads.maxActiveCount).toBeLessThanOrEqual(65);
  expect(firedCountsPerCall.length).toBeGreaterThan(10);
  expect(Math.max(...firedCountsPerCall)).toBeLessThanOrEqual(2 * 64 * TIMERS_PER_ENTITY);
});

test("calls that were buffered for a new owner cause at most 256 concurrent reads", async () => {
  const counter = defineCounter({ name: "counter", durable: true });
  const { cluster, reads } = await setUpCluster({ entities: [counter], nodeCount: 0 });
  const calls = Promise.all(
    createArray(1500, (id) => (cluster.client.entity(counter, `${id}`) as any).count()),
  );
  await cluster.addNode({ name: SLOW_NODE_NAME });
  await cluster.runUntil(calls);
  expect(reads.maxActiveCount).toBe(256);
});
