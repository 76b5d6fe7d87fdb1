/** Timers that fire once or repeatedly, fail at first, or are cancelled. Each one fires exactly once per period, never early. */
import assert from "node:assert/strict";
import { defineEntity } from "../../../entity/index.ts";
import { createArray } from "../../support/create-array.ts";
import { DAY_MS } from "../../support/durations.ts";
import type { AppliedStatus } from "../call-monitor.ts";
import type { Workload, WorkloadContext } from "./workload.ts";

/** This timer never becomes due, so the index entry of its entity is compacted instead of removed. */
const DISTANT_TIMER_NAME = "distant";

interface TimerSpec {
  name: string;
  periodMs: number;
  expectedFireCount: number;
  /** The handler throws for this long after the timer is scheduled. */
  failureDurationMs: number;
}

type ClockState = Record<string, TimerSpec & { scheduledAt: number; fireCount: number; firedEarly: boolean }>;

export function createTimerWorkload({ simulator, calls, idleMs }: WorkloadContext): Workload {
  const { random } = simulator;
  const ids = createArray(random.pickItem([1, 4, 30]), (index) => `clock${index}`);
  const scheduleCalls: { id: string; name: string; status?: AppliedStatus }[] = [];

  const definition = defineEntity({
    name: "clock",
    idleMs,
    initial: (): ClockState => ({}),
    commands: {
      schedule(ctx, spec: TimerSpec) {
        const { name, periodMs, expectedFireCount } = spec;
        if (ctx.state[name]) simulator.reportViolation(`timer ${name} was scheduled twice`);
        ctx.state[name] = { ...spec, scheduledAt: ctx.now, fireCount: 0, firedEarly: false };
        const timing = expectedFireCount > 1 ? { everyMs: periodMs } : { afterMs: periodMs };
        ctx.schedule(name, { method: "fire", input: name, ...timing });
      },
      fire(ctx, name: string) {
        const timer = ctx.state[name]!;
        timer.fireCount++;
        timer.firedEarly ||= ctx.now < timer.scheduledAt + timer.fireCount * timer.periodMs;
        if (ctx.now < timer.scheduledAt + timer.failureDurationMs) throw new Error("injected failure");
        if (timer.expectedFireCount > 1 && timer.fireCount === timer.expectedFireCount) ctx.cancel(name);
      },
      cancel(ctx, name: string) {
        ctx.cancel(name);
        const timer = ctx.state[name];
        if (timer) timer.expectedFireCount = timer.fireCount;
      },
      scheduleDistant: (ctx) =>
        ctx.schedule(DISTANT_TIMER_NAME, { method: "fire", input: DISTANT_TIMER_NAME, afterMs: DAY_MS }),
    },
  });

  return {
    definition,
    hotIds: ids,
    startCalls(client) {
      const timerToCancel = random.nextBoolean(0.15)
        ? scheduleCalls.at(-1 - random.nextInteger(3))
        : undefined;
      const { id, name } = timerToCancel ?? { id: random.pickItem(ids), name: `t${scheduleCalls.length}` };
      const clock = client.entity(definition, id);
      if (timerToCancel)
        return void calls.sendCommand(client, `cancel ${name} on ${id}`, (options) =>
          clock.cancel(name, options),
        );
      if (random.nextBoolean(0.05))
        return void calls.sendCommand(client, `scheduleDistant on ${id}`, (options) =>
          clock.scheduleDistant(undefined, options),
        );
      const expectedFireCount = random.pickItem([1, 1, 3]);
      const periodMs = Math.ceil(random.nextLogUniform(10, 2500 / expectedFireCount));
      const spec = {
        name,
        periodMs,
        expectedFireCount,
        failureDurationMs: random.nextBoolean(0.05) ? 300 : 0,
      };
      const scheduleCall: (typeof scheduleCalls)[number] = { id, name };
      scheduleCalls.push(scheduleCall);
      void calls
        .sendCommand(client, `schedule ${name} on ${id}`, (options) => clock.schedule(spec, options))
        .then((status) => (scheduleCall.status = status));
    },
    findPendingWork(cluster) {
      for (const [id, record] of cluster.records.readEntities("clock")) {
        const timer = record.timers.find((item) => item.kind !== "timer" || item.name !== DISTANT_TIMER_NAME);
        if (timer) return `a timer of ${id} has not fired: ${JSON.stringify(timer)}`;
      }
      return undefined;
    },
    verifyResults(cluster) {
      const records = cluster.records.readEntities<ClockState>("clock");
      for (const { id, name, status } of scheduleCalls) {
        const timer = records.get(id)?.state?.[name];
        const description = `timer ${name} of ${id} is ${JSON.stringify(timer)}`;
        if (status !== "unknown")
          assert.equal(
            timer !== undefined,
            status === "yes",
            `${description}, but its caller got applied: "${status}"`,
          );
        if (!timer) continue;
        assert(timer.fireCount === timer.expectedFireCount && !timer.firedEarly, description);
        simulator.incrementCounter("coverage/timers fired", timer.fireCount);
      }
    },
  };
}
