import { createServer } from "node:http2";
import type { AddressInfo } from "node:net";
import {
  createEndpointHandler,
  object,
  type ObjectContext,
  workflow,
  type WorkflowContext,
} from "@restatedev/restate-sdk";
import { computeStep, type PipelineInput } from "../../workflows/engine.ts";

const counter = object({
  name: "counter",
  handlers: {
    async add(ctx: ObjectContext, amount: number) {
      const count = ((await ctx.get<number>("count")) ?? 0) + amount;
      ctx.set("count", count);
      return count;
    },
  },
  options: { journalRetention: 0 },
});

const pipeline = workflow({
  name: "pipeline",
  handlers: {
    async run(ctx: WorkflowContext, { seed, stepCount }: PipelineInput) {
      let value = seed;
      for (let index = 0; index < stepCount; index++) {
        const previous = value;
        value = await ctx.run(`step-${index}`, () => computeStep(previous, index));
      }
      return value;
    },
  },
  options: { journalRetention: 0 },
});

const server = createServer(createEndpointHandler({ services: [counter, pipeline] }));
server.listen(0, "127.0.0.1", () =>
  console.log(`listening on 127.0.0.1:${(server.address() as AddressInfo).port}`),
);
