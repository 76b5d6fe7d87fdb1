import { monitorEventLoopDelay } from "node:perf_hooks";
import { defineEntity } from "shardling";

export { account } from "../../examples/bank/entities.ts";

export const MODULE_PATH = import.meta.filename;
export const REMINDER_IDLE_MS = 200;

/** Per process. */
const counters = { queryRunCount: 0, firedSentinelCount: 0 };
const eventLoopDelay = monitorEventLoopDelay();
eventLoopDelay.enable();

/** Reports the statistics of the node that hosts it. */
export const nodeProbe = defineEntity({
  name: "probe",
  durable: false,
  initial: () => null,
  queries: {
    getStats() {
      const { user, system } = process.cpuUsage();
      return { ...counters, cpuMs: (user + system) / 1000, maxEventLoopDelayMs: eventLoopDelay.max / 1e6 };
    },
    /** The node runs with --expose-gc. */
    getMemoryUsage() {
      gc!();
      return process.memoryUsage();
    },
  },
});

const defineReminder = (name: string, idleMs: number) =>
  defineEntity({
    name,
    idleMs,
    initial: (): { latenessMs?: number } => ({}),
    commands: {
      setTimer: (ctx, at: number) => ctx.schedule("due", { method: "fire", input: at, at }),
      fire(ctx, at: number) {
        ctx.state.latenessMs = ctx.now - at;
      },
      /** Reschedules itself until it runs in a different process from the one that first ran it. */
      runSentinel(ctx, initialPid: number = process.pid) {
        if (initialPid !== process.pid) counters.firedSentinelCount++;
        else ctx.schedule("due", { method: "runSentinel", input: initialPid, afterMs: 1000 });
      },
    },
    queries: { getLatenessMs: (ctx) => ctx.state.latenessMs },
  });

export const passivatedReminder = defineReminder("passive", REMINDER_IDLE_MS);
export const activeReminder = defineReminder("active", 3_600_000);

export const scoreboard = defineEntity({
  name: "scoreboard",
  initial: () => ({ score: 0 }),
  commands: { incrementScore: (ctx) => ++ctx.state.score },
  queries: {
    getScore(ctx) {
      counters.queryRunCount++;
      return ctx.state.score;
    },
  },
});
