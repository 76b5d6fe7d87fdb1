import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { defineEntity, defineTask } from "shardling";

const waitBuffer = new Int32Array(new SharedArrayBuffer(4));

/** Blocks the thread without using CPU time, which concurrent tests need. */
function blockWhile(condition) {
  while (condition()) Atomics.wait(waitBuffer, 0, 0, 5);
}

export function blockFor(durationMs) {
  const endMs = performance.now() + durationMs;
  blockWhile(() => performance.now() < endMs);
}

const createThrower = (message) => () => {
  throw new Error(message);
};

/** Makes concurrent handlers resume in the same event loop iteration. */
let barrier;
let blockingRunCount = 0;
let hasAwaitedAbort = false;

export const blockingTask = defineTask({
  name: "block",
  run: (_ctx, releasePath) => sleep(1).then(() => blockWhile(() => !existsSync(releasePath))),
});

export const faulty = defineEntity({
  name: "faulty",
  initial: () => ({ count: 0 }),
  commands: {
    increment: (ctx) => ++ctx.state.count,
    useCpu(ctx, durationMs) {
      const startUsage = process.threadCpuUsage();
      const getUsedMs = ({ user, system }) => (user + system) / 1000;
      while (getUsedMs(process.threadCpuUsage(startUsage)) < durationMs);
      return ++ctx.state.count;
    },

    // Each of these 5 blocks the thread until a file exists at `releasePath`.
    block: (_ctx, releasePath) => blockWhile(() => !existsSync(releasePath)),
    spin(_ctx, releasePath) {
      while (!existsSync(releasePath));
    },
    async spinAfterAwait(_ctx, releasePath) {
      await sleep(1);
      while (!existsSync(releasePath));
    },
    async spinInMicrotasks(_ctx, releasePath) {
      await (barrier ??= sleep(200));
      for (let count = 0; count % 1000 !== 0 || !existsSync(releasePath); count++) await Promise.resolve();
    },
    blockInTimer(_ctx, releasePath) {
      setTimeout(() => blockWhile(() => !existsSync(releasePath)));
    },

    blockInTask: (ctx, releasePath) => ctx.enqueueTask(blockingTask, releasePath, { replyTo: "increment" }),

    /** Concurrent calls resume together, and block the thread one after another. */
    async blockBriefly(_ctx, durationMs) {
      await (barrier ??= sleep(200));
      blockFor(durationMs);
    },

    suspendProcess(ctx) {
      blockFor(200);
      ctx.log.info("suspending the process");
      process.kill(process.pid, "SIGSTOP");
      blockFor(100);
    },

    leakRejection: () => void Promise.reject(new Error("from a promise")),
    async leakRejectionLater() {
      await sleep(1);
      void sleep(1).then(createThrower("from a later promise"));
    },
    leakFailingCall: (ctx) => void ctx.call(faulty, "other").fail(),
    throwFromTimer: () => void setTimeout(createThrower("from a timer")),
    throwFromMicrotask: () => queueMicrotask(createThrower("from a microtask")),
    /** Hangs only on its first run, so that the client's retry completes. */
    throwOnAbort(ctx) {
      if (hasAwaitedAbort) return;
      hasAwaitedAbort = true;
      ctx.log.info("awaiting the abort");
      return new Promise(() => ctx.signal.addEventListener("abort", createThrower("from an abort listener")));
    },
    leakTimer: () => void setInterval(() => {}, 60_000).unref(),
  },
  queries: {
    fail: createThrower("from a query"),
    countBlockingRuns(_ctx, durationMs) {
      blockFor(durationMs);
      return ++blockingRunCount;
    },
  },
});
