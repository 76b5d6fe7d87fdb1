import { expect, onTestFinished, test } from "vitest";
import { defineEntity, type DomainEvent } from "../../../entity/index.ts";
import type { SimulatedCluster } from "../../harness/simulated-cluster.ts";
import { advanceUntil } from "../../harness/simulated/advance-until.ts";
import { sleepResource } from "../../harness/simulated/sleep-resource.ts";
import {
  type FastForwardCluster,
  startFastForwardCluster,
  startFixedLatencyCluster,
} from "../../harness/simulated/start-cluster.ts";
import { sleep } from "../../../core/runtime.ts";
import { createRange } from "../../support/create-array.ts";
import { MINUTE_MS } from "../../support/durations.ts";

const MIB = 1024 * 1024;

let onGrow = () => {};

const worker: any = defineEntity({
  name: "worker",
  initial: () => ({ padding: "", runTimes: [] as number[] }),
  commands: {
    async runSlowly(ctx, _padding: string) {
      await ctx.use(sleepResource)(5000);
      ctx.state.runTimes.push(ctx.now);
    },
    run: (ctx) => void ctx.state.runTimes.push(ctx.now),
    schedule: (ctx, at: number) => ctx.schedule("t", { at, method: "run" }),
    growAndSend(ctx, method: string) {
      onGrow();
      ctx.state.padding = "x".repeat(100_000);
      if (method === "emit") ctx.emit("grown");
      else ctx.send(worker, "target").runSlowly("");
    },
  },
});

const getWorker = (cluster: SimulatedCluster, id: unknown): any => cluster.client.entity(worker, String(id));
const getBudget = (cluster: SimulatedCluster) =>
  cluster.listServers("node")[0]!.inspector!.getMemoryBudget()!;
const readRunTimes = (cluster: FastForwardCluster) =>
  new Map(
    [...cluster.records.readEntities<any>("worker")].map(([id, { state }]) => [
      id,
      state.runTimes as number[],
    ]),
  );

test("a burst of entities that grow and wait on 1 slow target stays within the limit, and each send runs once", async () => {
  const maxMemoryBytes = 2 * MIB;
  const cluster = await startFastForwardCluster({ entities: [worker], maxMemoryBytes });
  // They are activated while they are small.
  await cluster.runUntil(Promise.all(createRange(40).map((id) => getWorker(cluster, id).run())));
  let peakBytes = 0;
  onGrow = () => void (peakBytes = Math.max(peakBytes, getBudget(cluster).usedBytes));
  onTestFinished(() => void (onGrow = () => {}));
  const calls = createRange(40).map((id) => getWorker(cluster, id).growAndSend("send"));
  await cluster.runUntil(Promise.all(calls));
  expect(peakBytes).toBeLessThan(1.7 * maxMemoryBytes);
  await advanceUntil(
    cluster,
    () => cluster.records.listPendingWorkIndex().length === 0,
    10 * MINUTE_MS,
    2500,
  );
  expect(readRunTimes(cluster).get("target")).toHaveLength(40);
  const { calls: callAccount, deliveries } = getBudget(cluster);
  expect([callAccount.usedBytes, deliveries.usedBytes]).toEqual([0, 0]);
});

test("entities that wait on a failing event sink leave memory for timers, and every event is published", async () => {
  let isSinkDown = true;
  const publishedIds = new Set<unknown>();
  const onEvent = async ({ entity }: DomainEvent) => {
    await sleep(cluster.runtime, 5000);
    if (isSinkDown) throw new Error("the sink is down");
    publishedIds.add(entity.id);
  };
  const cluster: FastForwardCluster = await startFastForwardCluster({
    entities: [worker],
    maxMemoryBytes: MIB,
    onEvent,
  });
  await getWorker(cluster, "timer").schedule(cluster.runtime.wallNow() + MINUTE_MS);
  await cluster.runUntil(
    Promise.all(createRange(12).map((id) => getWorker(cluster, id).growAndSend("emit"))),
  );
  await cluster.advance(5 * MINUTE_MS);
  expect(readRunTimes(cluster).get("timer")).toHaveLength(1);
  // Some of them are passivated.
  expect(cluster.listServers("node")[0]!.inspector!.getPendingWorkRows()).toMatchObject([
    { kind: "event", count: 12 },
  ]);
  isSinkDown = false;
  await cluster.advance(5 * MINUTE_MS);
  expect(publishedIds.size).toBe(12);
});

test("queued calls are limited by maxMemoryBytes, and an entity with an empty mailbox is still served", async () => {
  const cluster = await startFixedLatencyCluster({ entities: [worker], maxMemoryBytes: 32 * MIB });
  const padding = "x".repeat(400_000);
  const calls = createRange(24).map((index) =>
    getWorker(cluster, index % 8)
      .runSlowly(padding)
      .then(
        () => "ok",
        (error: Error) => error.message,
      ),
  );
  await cluster.advance(1000);
  const { usedBytes, limitBytes } = getBudget(cluster).calls;
  expect([limitBytes, usedBytes > limitBytes / 2, usedBytes <= limitBytes]).toEqual([8 * MIB, true, true]);
  await cluster.runUntil(getWorker(cluster, "other").run());
  expect(await cluster.runUntil(Promise.all(calls))).toContainEqual(
    expect.stringContaining("share of maxMemoryBytes"),
  );
});

test("more timers than fit in memory fire on time, although all are due within 1 hour", async () => {
  const cluster = await startFastForwardCluster({ entities: [worker], maxMemoryBytes: 2 * MIB });
  // The long ids make about 850 wakeups fill the account.
  const ids = createRange(1000).map((index) => `${index}`.padStart(500, "0"));
  const startAt = cluster.runtime.wallNow() + MINUTE_MS;
  const getDueAt = (id: string) => startAt + 10_000 * ((Number(id) * 7) % 50);
  await cluster.runUntil(Promise.all(ids.map((id) => getWorker(cluster, id).schedule(getDueAt(id)))));
  const { usedBytes, limitBytes } = getBudget(cluster).wakeups;
  expect(usedBytes).toBeLessThanOrEqual(limitBytes);
  await cluster.advance(10 * MINUTE_MS);
  const runTimes = readRunTimes(cluster);
  expect(ids.filter((id) => String(runTimes.get(id)) !== String(getDueAt(id))).map(Number)).toEqual([]);
});

test("a sender that is larger than the limit gets the reply of a target on its own node", async () => {
  const cluster = await startFastForwardCluster({ entities: [worker], maxMemoryBytes: 50_000 });
  await cluster.runUntil(getWorker(cluster, "sender").growAndSend("send"));
  await advanceUntil(cluster, () => cluster.records.listPendingWorkIndex().length === 0, MINUTE_MS, 2500);
  expect(readRunTimes(cluster).get("target")).toHaveLength(1);
});
