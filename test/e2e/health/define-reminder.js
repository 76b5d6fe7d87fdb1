import { defineEntity } from "shardling";

export const defineReminder = (methodName) =>
  defineEntity({
    name: "reminder",
    initial: () => 0,
    commands: {
      [methodName]: (ctx) => ++ctx.state,
      repeat: (ctx) => ctx.schedule("repeat", { method: methodName, everyMs: 1000 }),
    },
    queries: { getCount: (ctx) => ctx.state },
  });
