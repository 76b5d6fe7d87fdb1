/** Load generators, and helpers that wait for work and time it. */
import { setTimeout as sleep } from "node:timers/promises";

export const DEFAULT_CONCURRENCY = 256;
const WAIT_TIMEOUT_MS = 300_000;

/** Runs `task` for each index from 0 to `count - 1`, with at most `concurrency` in flight. */
export async function runConcurrently(
  count: number,
  task: (index: number) => Promise<unknown>,
  concurrency = DEFAULT_CONCURRENCY,
): Promise<void> {
  let nextIndex = 0;
  const runWorker = async () => {
    while (nextIndex < count) await task(nextIndex++);
  };
  await Promise.all(Array.from({ length: concurrency }, runWorker));
}

/** Keeps `concurrency` calls in flight until the returned function is called, which waits for the last ones. */
export function startClosedLoop(
  sendCall: () => Promise<unknown>,
  concurrency: number,
): () => Promise<unknown> {
  const state = { isStopped: false };
  const workers = Array.from({ length: concurrency }, async () => {
    while (!state.isStopped) await sendCall();
  });
  return () => {
    state.isStopped = true;
    return Promise.all(workers);
  };
}

/** Samples the interval between 2 arrivals of a Poisson process, with a mean of 1. */
export const sampleExponential = () => -Math.log(1 - Math.random());

/** Starts calls at a fixed mean rate, without waiting for earlier ones. Resolves when the last has started. */
export async function runOpenLoop(
  callsPerSecond: number,
  seconds: number,
  startCall: (index: number, scheduledAt: number) => void,
  sampleInterval = () => 1,
): Promise<void> {
  const startedAt = performance.now();
  // The clock is read only after a sleep, so a generator that is behind schedule still yields to the event loop.
  let now = startedAt;
  for (let index = 0, offset = 0; offset < callsPerSecond * seconds; offset += sampleInterval()) {
    const scheduledAt = startedAt + (1000 * offset) / callsPerSecond;
    for (; now < scheduledAt; now = performance.now())
      await sleep(Math.max(1, scheduledAt - performance.now()));
    startCall(index++, scheduledAt);
  }
}

/** Unlike the tests' `waitUntil`, it rejects if `condition` throws, because a failed call invalidates a measurement. */
export async function waitUntil(
  description: string,
  condition: () => boolean | Promise<boolean>,
  timeoutMs = WAIT_TIMEOUT_MS,
): Promise<void> {
  for (const startedAt = performance.now(); !(await condition()); await sleep(5)) {
    if (performance.now() - startedAt > timeoutMs)
      throw new Error(`timed out after ${timeoutMs} ms waiting until ${description}`);
  }
}

export async function measureSeconds(task: () => Promise<unknown>): Promise<number> {
  const startedAt = performance.now();
  await task();
  return (performance.now() - startedAt) / 1000;
}
