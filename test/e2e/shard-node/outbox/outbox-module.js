/** The entities of the tests in this directory that run nodes as processes. `REMINDER_METHOD` selects the release. */
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { defineEntity } from "shardling";

const REMINDER_METHOD = process.env.REMINDER_METHOD ?? "remind";
const TARGET_DELAY_MS = 5000;

export const slowTarget = defineEntity({
  name: "slowTarget",
  initial: () => 0,
  commands: {
    async receive(ctx, { logPath }) {
      await sleep(TARGET_DELAY_MS);
      ctx.emit({ logPath, value: `${ctx.id}:${++ctx.state}` });
    },
  },
});

export const largeSender = defineEntity({
  name: "largeSender",
  initial: () => "",
  commands: {
    growAndSend(ctx, { logPath, stateLength, payloadLength }) {
      ctx.state = ctx.id.padEnd(stateLength);
      ctx.send(slowTarget, ctx.id).receive({ logPath, payload: ctx.id.padEnd(payloadLength) });
    },
  },
});

/** The entities "a" and "b" answer each send with 2. */
export const fanOut = defineEntity({
  name: "fanOut",
  initial: () => 0,
  commands: {
    start: (ctx, input) => ctx.send(fanOut, "a").bounce(input),
    bounce(ctx, [depth, padding]) {
      ctx.state++;
      const peer = ctx.send(fanOut, ctx.id === "a" ? "b" : "a");
      if (depth > 0) for (const _ of [1, 2]) peer.bounce([depth - 1, padding]);
    },
  },
  queries: { getReceivedCount: (ctx) => ctx.state },
});

export const reminder = defineEntity({
  name: "reminder",
  initial: () => 0,
  commands: {
    scheduleReminder: (ctx) => ctx.schedule("t", { method: REMINDER_METHOD, everyMs: 100 }),
    [REMINDER_METHOD]: (ctx) => void (ctx.state = REMINDER_METHOD),
    emitEvents: (ctx, events) => events.forEach((event) => ctx.emit(event)),
  },
  queries: { getLastMethod: (ctx) => ctx.state },
});

/** Refuses an event until its `requiredPath` exists. */
export function onEvent({ event: { logPath, value, requiredPath } }) {
  if (requiredPath && !existsSync(requiredPath)) throw new Error(`the sink refuses ${value}`);
  appendFileSync(logPath, `${value}\n`);
}
