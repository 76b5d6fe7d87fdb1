import { expect, test } from "vitest";
import type { Runtime } from "../../../core/runtime.ts";
import { defineEntity } from "../../../entity/index.ts";
import { PENDING_WORK_INDEX_PREFIX } from "../../../store/records/keys.ts";
import type { Store } from "../../../store/store.ts";
import { clock } from "../../fixtures/clock.ts";
import type { EnvironmentOverride } from "../../harness/simulated-cluster.ts";
import { START_MS, startFastForwardCluster } from "../../harness/simulated/start-cluster.ts";
import { HOUR_MS, MINUTE_MS } from "../../support/durations.ts";
import { createSequence, runConcurrently } from "../../support/sequence.ts";

/** A node keeps 1 wakeup per KiB of `maxMemoryBytes`. It leaves any others due in over 1 hour to the index. */
const MAX_WAKEUP_COUNT = 16;
const maxMemoryBytes = MAX_WAKEUP_COUNT * 1024;
const ENTITY_COUNT = 3 * MAX_WAKEUP_COUNT;
const HISTORIES = ["scheduled", "postponed", "moved to another node"];

const getDueAt = (id: number) => START_MS + 2 * HOUR_MS + id * 5 * MINUTE_MS;

/** Passes each listing of the pending-work index through `listIndex`. */
function interceptIndexScans(
  listIndex: (list: () => ReturnType<Store["list"]>) => ReturnType<Store["list"]>,
): EnvironmentOverride {
  return ({ store }) => {
    const list = store.list.bind(store);
    store.list = (prefix, ...parameters) =>
      prefix.startsWith(PENDING_WORK_INDEX_PREFIX)
        ? listIndex(() => list(prefix, ...parameters))
        : list(prefix, ...parameters);
    return { store };
  };
}

/** Returns when every entity is passivated and has a timer that is due in over 1 hour. */
async function scheduleDistantTimers(history: string, overrideEnvironment?: EnvironmentOverride) {
  const cluster = await startFastForwardCluster({ entities: [clock], maxMemoryBytes, overrideEnvironment });
  const getClock = (id: number) => cluster.client.entity(clock, `${id}`);
  for (const id of createSequence(ENTITY_COUNT)) {
    if (history === "postponed") await cluster.runUntil(getClock(id).set({ afterMs: MINUTE_MS }));
    await cluster.runUntil(getClock(id).set({ at: getDueAt(id) }));
  }
  if (history === "moved to another node") await cluster.replaceNode();
  await cluster.advance(45 * MINUTE_MS);
  return { cluster, getClock };
}

test.for(HISTORIES)("distant timers that were %s fire on time", async (history) => {
  const { cluster, getClock } = await scheduleDistantTimers(history);
  await cluster.advance(6 * HOUR_MS);
  expect(await cluster.runUntil(runConcurrently(ENTITY_COUNT, (id) => getClock(id).times()))).toEqual(
    createSequence(ENTITY_COUNT).map((id) => [getDueAt(id)]),
  );
});

test.for(HISTORIES)(
  "a node keeps a bounded number of wakeups for distant timers that were %s",
  async (history) => {
    let isIndexHidden = false;
    const hideIndex = interceptIndexScans(async (list) => (isIndexHidden ? { entries: [] } : list()));
    const { cluster } = await scheduleDistantTimers(history, hideIndex);
    // Without the index, a timer fires only if the node has its wakeup in memory.
    isIndexHidden = true;
    await cluster.advance(6 * HOUR_MS);
    const records = [...cluster.records.readEntities("clock").values()];
    expect(records).toHaveLength(ENTITY_COUNT);
    expect(records.filter(({ timers }) => timers.length === 0).length).toBeLessThanOrEqual(MAX_WAKEUP_COUNT);
  },
);

test("a distant timer of a non-durable entity fires even if the wakeup queue is full", async () => {
  const volatileClock = defineEntity({
    name: "volatileClock",
    durable: false,
    initial: () => 0,
    commands: {
      set: (ctx) => ctx.schedule("t", { method: "tick", afterMs: 2 * HOUR_MS }),
      tick: (ctx) => void (ctx.state = ctx.now),
    },
    queries: { getFiredAt: (ctx) => ctx.state },
  });
  const cluster = await startFastForwardCluster({ entities: [clock, volatileClock], maxMemoryBytes });
  for (const id of createSequence(MAX_WAKEUP_COUNT))
    await cluster.runUntil(cluster.client.entity(clock, `${id}`).set({ at: getDueAt(id + 9) }));
  const entity = cluster.client.entity(volatileClock, "a");
  await cluster.runUntil(entity.set());
  await cluster.advance(2 * HOUR_MS);
  expect(await entity.getFiredAt()).toBe(START_MS + 2 * HOUR_MS);
});

test("a distant timer that is scheduled after the wall clock has stepped back fires on time", async () => {
  // As with `systemRuntime`, wall clock timers also fire early, so that the node notices a step.
  const addEarlyFiring = (runtime: Runtime): Runtime => ({
    ...runtime,
    setWallClockTimeout(wallMs, callback) {
      const close = () => timers.forEach((timer) => timer.close());
      const fire = () => {
        close();
        callback();
      };
      const timers = [runtime.setWallClockTimeout(wallMs, fire), runtime.setTimeout(5 * MINUTE_MS, fire)];
      return { close };
    },
  });
  const cluster = await startFastForwardCluster({
    entities: [clock],
    maxMemoryBytes,
    overrideEnvironment: ({ runtime }) => ({ runtime: addEarlyFiring(runtime) }),
  });
  for (const id of createSequence(ENTITY_COUNT))
    await cluster.runUntil(cluster.client.entity(clock, `${id}`).set({ at: getDueAt(id) }));
  cluster.setWallClockSkew(-6 * HOUR_MS);
  const entity = cluster.client.entity(clock, "after-step");
  await cluster.runUntil(entity.set({ afterMs: 2 * HOUR_MS }));
  await cluster.advance(3 * HOUR_MS);
  expect(await cluster.runUntil(entity.times())).toEqual([START_MS - 4 * HOUR_MS]);
});

test("an index scan that keeps failing is logged, and its timers fire once it succeeds", async () => {
  let shouldFail = false;
  const cluster = await startFastForwardCluster({
    entities: [clock],
    overrideEnvironment: interceptIndexScans((list) =>
      shouldFail ? Promise.reject(new Error("list failed")) : list(),
    ),
  });
  const entity = cluster.client.entity(clock, "a");
  await cluster.runUntil(entity.set({ afterMs: HOUR_MS }));
  shouldFail = true;
  await cluster.replaceNode();
  await cluster.advance(MINUTE_MS);
  // One scan is for the shards that the node acquired when it joined, and one is for the remaining shards.
  expect(cluster.logEntries.map(({ error }) => error)).toEqual(["list failed", "list failed"]);
  shouldFail = false;
  await cluster.advance(HOUR_MS);
  expect(await cluster.runUntil(entity.times())).toEqual([START_MS + HOUR_MS]);
});
