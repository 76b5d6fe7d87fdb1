import { defineEntity } from "shardling";

export const MODULE_PATH = import.meta.filename;
export const TIMER_DELAY_MS = 3_600_000;
let nodeFireCount = 0;

export const reminder = defineEntity({
  name: "reminder",
  initial: () => ({ serial: -1n, fireCount: 0 }),
  commands: {
    setTimer(ctx, serial: bigint) {
      if (ctx.exists) return "duplicate";
      ctx.state.serial = serial;
      ctx.schedule("due", { method: "recordFire", afterMs: TIMER_DELAY_MS });
      return "created";
    },
    recordFire(ctx) {
      ctx.state.fireCount++;
      nodeFireCount++;
    },
  },
  queries: { getState: (ctx) => ctx.state },
});

/** Reports how many timers have fired on its node, without activating any reminder. */
export const nodeProbe = defineEntity({
  name: "probe",
  durable: false,
  initial: () => ({}),
  commands: { getFireCount: () => nodeFireCount },
});
