import { defineResource } from "../../../entity/index.ts";

/** `ctx.use(cpuResource)(durationMs)` adds to the busy time of the simulated node. Virtual time does not advance. */
export const cpuResource = defineResource({
  open(): (durationMs: number) => void {
    throw new Error("cpuResource is available only in a SimulatedCluster");
  },
});
