import { defineWorkflow } from "shardling";

export const MODULE_PATH = import.meta.filename;

export const sleeper = defineWorkflow({
  name: "sleeper",
  async run(ctx, sleepMs: number) {
    await ctx.runStep("before", () => 1);
    await ctx.sleep("sleep", sleepMs);
  },
});

export const sequence = defineWorkflow({
  name: "sequence",
  async run(ctx, stepCount: number) {
    let sum = 0;
    for (let index = 0; index < stepCount; index++) sum += await ctx.runStep(`step-${index}`, () => 1);
    return sum;
  },
});
