import { defineEntity } from "shardling";

const FULL_TIME_MINUTE = 90;

export const match = defineEntity({
  name: "match",
  initial: () => ({ home: 0, away: 0, minute: 0, cheers: 0 }),
  commands: {
    kickOff(ctx, minuteMs: number = 60_000) {
      ctx.schedule("clock", { method: "tick", everyMs: minuteMs, jitterMs: 0 });
    },
    goal(ctx, side: "home" | "away") {
      if (side !== "home" && side !== "away")
        throw new Error(`side must be "home" or "away", got ${JSON.stringify(side)}`);
      ctx.state[side]++;
    },
    cheer: (ctx) => ++ctx.state.cheers,
  },
  internalCommands: {
    tick(ctx) {
      if (++ctx.state.minute >= FULL_TIME_MINUTE) ctx.cancel("clock");
    },
  },
  queries: {
    /** Viewers subscribe with `client.watch(match, id, "score")`. */
    score: ({ state: { home, away, minute } }) => ({ home, away, minute }),
  },
});
