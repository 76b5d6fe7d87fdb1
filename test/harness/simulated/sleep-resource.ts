import { defineResource } from "../../../entity/index.ts";

/** `ctx.use(sleepResource)(durationMs)` sleeps on the clock of the simulated node that runs the handler. */
export const sleepResource = defineResource({
  open(): (durationMs: number) => Promise<void> {
    throw new Error("sleepResource is available only in a SimulatedCluster");
  },
});
