import { expect, test } from "vitest";
import { defineEntity } from "../../../entity/index.ts";
import { clock } from "../../fixtures/clock.ts";
import { START_MS, startFastForwardCluster } from "../../harness/simulated/start-cluster.ts";
import { DAY_MS, HOUR_MS, MINUTE_MS } from "../../support/durations.ts";
import { captureRejection } from "../../support/outcomes.ts";

async function setUpCluster(startMs = START_MS) {
  const cluster = await startFastForwardCluster({ entities: [clock], startMs });
  const entity = cluster.client.entity(clock, "a");
  return { cluster, entity, getFireDelays: async () => (await entity.times()).map((at) => at - startMs) };
}

test("afterMs and at fire once, on time and in order, with their input", async () => {
  const { cluster, entity, getFireDelays } = await setUpCluster();
  await entity.set({ name: "after", afterMs: 3000, input: new Map([[1, 2n]]) });
  await entity.set({ name: "date", at: new Date(START_MS + 2000) });
  await entity.set({ name: "number", at: START_MS + 1000, input: "n" });
  await entity.set({ name: "past", at: 0, input: "p" });
  await cluster.advance(HOUR_MS);
  expect(await getFireDelays()).toEqual([0, 1000, 2000, 3000]);
  expect(await entity.inputs()).toEqual(["p", "n", undefined, new Map([[1, 2n]])]);
});

test("scheduling a name again replaces the timer, and cancel and delete remove it", async () => {
  const { cluster, entity, getFireDelays } = await setUpCluster();
  const deleted = cluster.client.entity(clock, "deleted");
  await Promise.all([entity.set({ everyMs: 100 }), entity.set({ afterMs: 5000 })]);
  await Promise.all([
    entity.set({ name: "sooner", afterMs: DAY_MS }),
    entity.set({ name: "sooner", afterMs: 50 }),
  ]);
  await Promise.all([entity.set({ name: "x", afterMs: 10 }), entity.cancel("x"), entity.cancel("never set")]);
  await Promise.all([deleted.set({ everyMs: 1000 }), deleted.remove()]);
  await cluster.advance(2 * DAY_MS);
  expect(await getFireDelays()).toEqual([50, 5000]);
  expect(await deleted.exists()).toBe(false);
});

test("with jitterMs 0 a repeating timer is exact", async () => {
  const { cluster, entity, getFireDelays } = await setUpCluster();
  await entity.set({ everyMs: 1000, jitterMs: 0 });
  await cluster.advance(3500);
  expect(await getFireDelays()).toEqual([1000, 2000, 3000]);
});

test.for([
  { schedule: { everyMs: 10_000 }, periodMs: 10_000, maxOffsetMs: 2000 },
  { schedule: { cron: "@daily" }, periodMs: DAY_MS, maxOffsetMs: 15 * MINUTE_MS },
  { schedule: { everyMs: 10_000, jitterMs: 50 }, periodMs: 10_000, maxOffsetMs: 50 },
])(
  "$schedule gives each entity a constant offset below $maxOffsetMs ms",
  async ({ schedule, periodMs, maxOffsetMs }) => {
    const { cluster } = await setUpCluster();
    const clocks = Array.from({ length: 20 }, (_, index) => cluster.client.entity(clock, `c${index}`));
    await Promise.all(clocks.map((entity) => entity.set(schedule)));
    await cluster.advance(2.5 * periodMs);
    const times = await Promise.all(clocks.map((entity) => entity.times()));
    const offsets = times.map(([first]) => first - START_MS - periodMs);
    expect(times).toEqual(
      offsets.map((offsetMs) => [1, 2].map((tick) => START_MS + tick * periodMs + offsetMs)),
    );
    expect(Math.min(...offsets)).toBeGreaterThanOrEqual(0);
    expect(Math.max(...offsets)).toBeLessThan(maxOffsetMs);
    expect(Math.max(...offsets) - Math.min(...offsets)).toBeGreaterThan(maxOffsetMs / 2);
  },
);

// prettier-ignore
test.for([
  ["UTC by default", "0 9 * * *", undefined, "2030-03-30", ["03-30T09:00", "03-31T09:00", "04-01T09:00"]],
  ["a half-hour zone", "0 9 * * *", "Asia/Kolkata", "2030-03-30", ["03-30T03:30", "03-31T03:30", "04-01T03:30"]],
  ["the start of daylight saving time", "0 9 * * *", "Europe/Paris", "2030-03-30", ["03-30T08:00", "03-31T07:00", "04-01T07:00"]],
  ["a skipped local time fires at the end of the gap", "30 2 * * *", "Europe/Paris", "2030-03-30", ["03-30T01:30", "03-31T01:00", "04-01T00:30"]],
  ["a repeated local time fires once", "30 1 * * *", "America/New_York", "2030-11-02", ["11-02T05:30", "11-03T05:30", "11-04T06:30"]],
])("cron: %s", async ([, cron, timeZone, day, expected]) => {
  const { cluster, entity } = await setUpCluster(Date.parse(day as string));
  await entity.set({ cron, timeZone, jitterMs: 0 });
  await cluster.advance(3 * DAY_MS);
  expect((await entity.times()).map((at) => new Date(at).toISOString().slice(5, 16))).toEqual(expected);
});

test("scheduling a cron timer again during its offset does not skip the pending run", async () => {
  const { cluster, entity } = await setUpCluster();
  await entity.set({ cron: "@daily" });
  await cluster.advance(DAY_MS + 1);
  expect(await entity.times()).toEqual([]);
  await entity.set({ cron: "@daily" });
  await cluster.advance(HOUR_MS);
  await entity.set({ cron: "@daily" });
  await cluster.advance(HOUR_MS);
  expect(await entity.times()).toHaveLength(1);
});

test.for([{ everyMs: 1000 }, { cron: "* * * * * *" }])(
  "after a 1 hour outage %o fires once to catch up, and keeps its schedule",
  async (schedule) => {
    const { cluster, entity, getFireDelays } = await setUpCluster();
    await entity.set({ ...schedule, jitterMs: 0 });
    await cluster.stopNode();
    await cluster.advance(HOUR_MS + 300);
    await cluster.addNode();
    await cluster.advance(1000);
    expect(await getFireDelays()).toEqual([HOUR_MS + 300, HOUR_MS + 1000]);
  },
);

test("a timer fires without any call after passivation and after a move", async () => {
  const { cluster, entity } = await setUpCluster();
  const readStoredFireTimes = () =>
    JSON.parse(cluster.records.readEntity("clock", "a").state!).ticks.map(([at]: number[]) => at - START_MS);
  await entity.set({ everyMs: HOUR_MS, jitterMs: 0, input: 1 });
  await cluster.advance(HOUR_MS + MINUTE_MS);
  expect(readStoredFireTimes()).toEqual([HOUR_MS]);
  await cluster.replaceNode();
  await cluster.advance(HOUR_MS);
  expect(readStoredFireTimes()).toEqual([HOUR_MS, 2 * HOUR_MS]);
});

test("an index entry is removed when its entity has no pending work", async () => {
  const { cluster } = await setUpCluster();
  const [fired, cancelled, deleted, moved] = ["1", "2", "3", "4"].map((id) =>
    cluster.client.entity(clock, id),
  );
  await fired.set({ afterMs: 1000 });
  for (const entity of [cancelled, deleted, moved]) await entity.set({ everyMs: DAY_MS });
  expect(cluster.records.listPendingWorkIndex()).toHaveLength(4);
  await Promise.all([cancelled.cancel(), deleted.remove()]);
  await cluster.advance(MINUTE_MS);
  expect(cluster.records.listPendingWorkIndex()).toHaveLength(1);
  // The owner stops before it compacts the index entry.
  await moved.cancel();
  await cluster.replaceNode();
  await cluster.advance(DAY_MS + HOUR_MS);
  expect(cluster.records.listPendingWorkIndex()).toEqual([]);
});

test("a failing timer backs off, becomes a dead letter, and can be replayed", async () => {
  const attemptTimes: number[] = [];
  let shouldFail = true;
  const job = defineEntity({
    name: "job",
    initial: () => ({ runCount: 0 }),
    commands: {
      start: (ctx) => ctx.schedule("work", { method: "work", input: 7, afterMs: 0 }),
      work(ctx) {
        attemptTimes.push(ctx.now);
        ctx.state.runCount++;
        if (shouldFail) throw new Error("injected failure");
      },
    },
    queries: { getRunCount: (ctx) => ctx.state.runCount },
  });
  const cluster = await startFastForwardCluster({ entities: [job] });
  await cluster.client.entity(job, "a").start();
  await cluster.advance(MINUTE_MS);
  await cluster.replaceNode();
  await cluster.advance(HOUR_MS);
  expect(attemptTimes).toHaveLength(10);
  for (const [index, at] of attemptTimes.slice(1).entries()) {
    expect(at - attemptTimes[index]).toBeGreaterThanOrEqual(750 * 2 ** index);
    expect(at - attemptTimes[index]).toBeLessThanOrEqual(1000 * 2 ** index);
  }
  expect(await cluster.client.entity(job, "a").getRunCount()).toBe(0);
  expect(await cluster.listDeadLetters()).toMatchObject([
    { id: "a", kind: "timer", subject: "work", input: 7, error: expect.stringContaining("injected failure") },
  ]);

  shouldFail = false;
  await cluster.runAdminOperation("resolveDeadLetters", { type: "job", id: "a", action: "replay" });
  await cluster.advance(MINUTE_MS);
  expect(await cluster.client.entity(job, "a").getRunCount()).toBe(1);
  expect([await cluster.listDeadLetters(), cluster.records.listPendingWorkIndex()]).toEqual([[], []]);
});

test("a repeating timer that fails or hangs continues, and keeps only 1 dead letter", async () => {
  const job = defineEntity({
    name: "job",
    initial: () => ({}),
    commands: {
      start: (ctx) => ctx.schedule("work", { method: "work", everyMs: HOUR_MS, jitterMs: 0 }),
      work: (ctx) =>
        ctx.now < START_MS + 2 * HOUR_MS ? Promise.reject(new Error("no")) : new Promise(() => {}),
    },
  });
  const cluster = await startFastForwardCluster({ entities: [job] });
  await cluster.client.entity(job, "a").start();
  await cluster.advance(1.9 * HOUR_MS);
  expect(await cluster.listDeadLetters()).toMatchObject([{ error: expect.stringContaining("threw: no") }]);
  await cluster.advance(HOUR_MS);
  expect(await cluster.listDeadLetters()).toMatchObject([{ error: expect.stringContaining("deadline") }]);
  expect(cluster.records.readEntity("job", "a").timers).toMatchObject([{ at: START_MS + 3 * HOUR_MS }]);
});

test("a timer whose method is missing is logged, and fires in a release that has the method", async () => {
  const { cluster, entity } = await setUpCluster();
  await entity.set({ afterMs: 1000 });
  await cluster.replaceNode({ entities: [defineEntity({ name: "clock", initial: () => ({}) })] });
  await cluster.advance(MINUTE_MS);
  expect(cluster.logEntries[0]).toMatchObject({
    id: "a",
    method: "tick",
    message: expect.stringContaining("is not defined on this node"),
  });
  await cluster.replaceNode();
  expect(await entity.times()).toEqual([START_MS + MINUTE_MS]);
});

test("an invalid schedule rejects the command and changes nothing", async () => {
  const { cluster, entity } = await setUpCluster();
  await entity.set({ afterMs: 1000 });
  const recordBefore = cluster.records.readRawEntity("clock", "a");
  const cases = [
    [{ cron: "every day" }, "is not a cron expression"],
    [{ cron: "61 * * * *" }, "is not a cron expression"],
    [{ cron: "2031-01-01T00:00:00" }, "must be a cron expression"],
    [{ cron: "0 0 30 2 *" }, "never matches"],
    [
      { cron: "@daily", timeZone: "Mars/Olympus" },
      'must be a time zone, such as "Europe/Paris"; got "Mars/Olympus"',
    ],
    [{ cron: "@daily", timeZone: "" }, "must be a time zone"],
    [{ afterMs: 1, timeZone: "UTC" }, 'timeZone ("UTC") requires cron'],
    [{ afterMs: 1, method: "tock" }, 'none named "tock"; it has set, tick'],
    [{ afterMs: 1, method: "times" }, "needs a command"],
    [{}, "exactly 1 of"],
    [{ afterMs: 1, everyMs: 1 }, "exactly 1 of"],
    [{ after: 1 }, 'no timer option "after"'],
    [{ afterMs: -1 }, "afterMs must be"],
    [{ afterMs: Infinity }, "afterMs must be"],
    [{ everyMs: 0 }, "everyMs must be"],
    [{ at: new Date(NaN) }, "at must be"],
    [{ at: "tomorrow" }, "at must be"],
    [{ everyMs: 5, jitterMs: NaN }, "jitterMs must be"],
    [{ afterMs: 1, name: "" }, "name is empty"],
  ] as const;
  for (const [schedule, message] of cases) {
    const error = await captureRejection(entity.set(schedule));
    expect([error.code, error.applied, error.message]).toEqual([
      "invalid_input",
      "no",
      expect.stringContaining(message),
    ]);
  }
  expect(cluster.records.readRawEntity("clock", "a")).toEqual(recordBefore);
});

test("a call does not wait for a whole backlog of due timers", async () => {
  const backlogStarted = Promise.withResolvers<void>();
  const backlog = defineEntity({
    name: "backlog",
    initial: () => ({ firedCount: 0 }),
    commands: {
      scheduleTimers(ctx) {
        for (let count = 0; count < 1000; count++) ctx.schedule(`${count}`, { method: "fire", afterMs: 0 });
      },
      async fire(ctx) {
        // Yields through the cluster's runtime, so that `settle` waits for the handler.
        await new Promise<void>((resolve) => cluster.runtime.setImmediate(resolve));
        if (ctx.state.firedCount === 50) backlogStarted.resolve();
        return ctx.state.firedCount++;
      },
    },
  });
  const cluster = await startFastForwardCluster({ entities: [backlog] });
  const entity = cluster.client.entity(backlog, "a");
  await entity.scheduleTimers();
  await backlogStarted.promise;
  expect(await entity.fire()).toBeLessThan(400);
  await cluster.runtime.settle();
  expect(await entity.fire()).toBe(1001);
});

test("a non-durable entity stays active for its timers, stores nothing, and loses them in a move", async () => {
  const volatileClock = { ...clock, durable: false };
  const cluster = await startFastForwardCluster({ entities: [volatileClock] });
  const entity = cluster.client.entity(volatileClock, "a");
  await entity.set({ everyMs: HOUR_MS, jitterMs: 0 });
  await cluster.advance(HOUR_MS);
  expect(await entity.times()).toEqual([START_MS + HOUR_MS]);
  expect([cluster.records.readRawEntity("clock", "a"), cluster.records.listPendingWorkIndex()]).toEqual([
    undefined,
    [],
  ]);
  await cluster.replaceNode();
  await cluster.advance(2 * HOUR_MS);
  expect(await entity.times()).toEqual([]);
});
