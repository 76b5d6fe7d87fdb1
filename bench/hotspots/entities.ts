import { setTimeout as sleep } from "node:timers/promises";
import { defineEntity } from "shardling";

export const MODULE_PATH = import.meta.filename;

/** The cheapest possible call, which maximizes the relative cost of metering. */
export const page = defineEntity({
  name: "page",
  durable: false,
  initial: () => ({ viewCount: 0 }),
  commands: { recordView: (ctx) => ++ctx.state.viewCount },
});

/**
 * Nodes on one machine share its cores, so none is a separate bottleneck. Each command holds a permit of a per-process
 * semaphore, which gives every node a fixed capacity, as a machine of its own would.
 */
const PERMIT_COUNT = 8;
const PERMIT_HOLD_MS = 4;
let freePermitCount = PERMIT_COUNT;
const waiters: (() => void)[] = [];

async function holdPermit(): Promise<void> {
  if (freePermitCount > 0) freePermitCount--;
  else await new Promise<void>((resolve) => waiters.push(resolve));
  await sleep(PERMIT_HOLD_MS);
  const resumeWaiter = waiters.shift();
  if (resumeWaiter) resumeWaiter();
  else freePermitCount++;
}

export const order = defineEntity({
  name: "order",
  initial: () => ({ updateCount: 0 }),
  commands: {
    /** Returns the pid of the node that ran it. */
    async recordUpdate(ctx) {
      await holdPermit();
      ctx.state.updateCount++;
      return process.pid;
    },
  },
});

export function burnCpu(iterationCount: number): number {
  let state = 1;
  for (let iteration = 0; iteration < iterationCount; iteration++)
    state = Math.imul(state, 1_664_525) ^ iteration;
  return state;
}

export const report = defineEntity({
  name: "report",
  // A write would cost as much as the cheap handler, and so reduce the difference.
  durable: false,
  initial: () => ({ renderCount: 0, checksum: 0 }),
  commands: {
    /** It computes after an `await`. Returns the pid and the total busy time of the node that ran it. */
    async render(ctx, { iterationCount, awaitMs }: { iterationCount: number; awaitMs: number }) {
      await (awaitMs > 0 ? sleep(awaitMs) : Promise.resolve());
      ctx.state.checksum = burnCpu(iterationCount);
      ctx.state.renderCount++;
      return { pid: process.pid, busyMs: performance.eventLoopUtilization().active };
    },
  },
});
