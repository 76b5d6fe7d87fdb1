/** The entity module of the workflow benchmark. */
import { defineWorkflow } from "shardling";
import { computeStep, type PipelineInput } from "./engine.ts";

export const MODULE_PATH = import.meta.filename;

export const pipeline = defineWorkflow({
  name: "pipeline",
  async run(ctx, { seed, stepCount }: PipelineInput) {
    let value = seed;
    for (let index = 0; index < stepCount; index++) {
      const previous = value;
      value = await ctx.runStep(`step-${index}`, () => computeStep(previous, index));
    }
    return value;
  },
});
