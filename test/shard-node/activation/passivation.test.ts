import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { systemRuntime } from "../../../core/runtime.ts";
import { defineEntity } from "../../../entity/index.ts";
import { box } from "../../fixtures/box.ts";
import { counter } from "../../fixtures/counter.ts";
import { overrideFirstNodeRuntime, startCluster } from "../../harness/in-process-cluster.ts";
import { createRuntimeWithDelays } from "../../support/runtimes.ts";
import { createSequence, runConcurrently } from "../../support/sequence.ts";
import { waitUntil } from "../../support/wait-until.ts";

test("an idle entity is passivated, and its next activation loads its state", async () => {
  const { client, storeSpy } = await startCluster({ entities: [{ ...counter, idleMs: 1 }, box] });
  await client.entity(box, "active").put(1);
  await client.entity(counter, "a").add(3);
  const reads = storeSpy.recordOperations("get", "entity/");
  await waitUntil(async () => (await client.entity(counter, "a").count()) === 3 && reads.keys.length > 0);
  expect(await client.entity(box, "active").get()).toBe(1);
  expect(reads.keys).toEqual(["entity/counter/a"]);
});

test("a non-durable entity never accesses the store, and loses its state when it is passivated", async () => {
  // `idleMs` is long at first, because a sweep between 2 frames of calls would passivate the entity.
  const volatile = { ...counter, durable: false, idleMs: 3_600_000 };
  const { client, storeSpy } = await startCluster({ entities: [volatile] });
  const storeOperations = [
    storeSpy.recordOperations("get", "entity/"),
    storeSpy.recordOperations("put", "entity/"),
  ];
  const entity = client.entity(counter, "a");
  expect(await runConcurrently(300, (ordinal) => entity.add(1, { idempotencyKey: `${ordinal}` }))).toEqual(
    createSequence(300),
  );
  volatile.idleMs = 1;
  await waitUntil(async () => !(await entity.exists()));
  expect(await entity.add()).toBe(1);
  expect(storeOperations.flatMap(({ keys }) => keys)).toEqual([]);
});

test("entities are passivated to stay within maxMemoryBytes, and no call or state is lost", async () => {
  const [ENTITY_COUNT, STATE_BYTES, maxMemoryBytes] = [400, 10_000, 1_000_000];
  const { client, storeSpy } = await startCluster({ entities: [box], nodeOptions: { maxMemoryBytes } });
  const createState = (id: number) => `${id}`.padEnd(STATE_BYTES);
  await runConcurrently(ENTITY_COUNT, (id) => client.entity(box, `${id}`).put(createState(id)));
  const reads = storeSpy.recordOperations("get", "entity/");
  for (const id of createSequence(ENTITY_COUNT))
    expect(await client.entity(box, `${id}`).get()).toBe(createState(id));
  expect(reads.keys.length).toBeGreaterThanOrEqual(ENTITY_COUNT - maxMemoryBytes / STATE_BYTES);
});

test("100 queued calls of 100 ms each finish on 1 activation whose idleMs is 1,000", async () => {
  // The node's clock and timers run 10 times as fast, so the calls take 1 s of real time.
  const SPEEDUP = 10;
  const runtime = {
    ...createRuntimeWithDelays((delayMs) => delayMs / SPEEDUP),
    now: () => SPEEDUP * systemRuntime.now(),
  };
  const slow = defineEntity({
    name: "slow",
    idleMs: 1000,
    initial: () => 0,
    commands: { add: (ctx) => sleep(100 / SPEEDUP).then(() => ++ctx.state) },
  });
  const cluster = await startCluster({
    entities: [slow],
    nodeOptions: { leaseMs: 100_000 },
    overrideEnvironment: overrideFirstNodeRuntime(runtime),
  });
  const reads = cluster.storeSpy.recordOperations("get", "entity/");
  const entity = cluster.client.entity(slow, "a");
  expect(await runConcurrently(100, () => entity.add(undefined, { timeoutMs: 300_000 }))).toEqual(
    createSequence(100),
  );
  expect(reads.keys).toHaveLength(1);
});
