import { computeQuantile } from "./statistics.ts";

export interface RunResult {
  callsPerSecond: number;
  p50Ms: number;
  p99Ms: number;
}

const MAX_SAMPLE_COUNT = 2_000_000;

/**
 * Keeps `concurrency` calls in flight for `seconds`. Rejects if any call fails. The rate includes the time of
 * `waitForBacklog`, so that work which continues after a reply cannot inflate it.
 */
export async function runClosedLoop(
  sendCall: () => Promise<unknown>,
  concurrency: number,
  seconds: number,
  waitForBacklog?: () => Promise<unknown>,
): Promise<RunResult> {
  const latenciesMs = new Float64Array(MAX_SAMPLE_COUNT);
  const startedAt = performance.now();
  let callCount = 0;
  await Promise.all(
    Array.from({ length: concurrency }, async () => {
      for (let sentAt = performance.now(); sentAt - startedAt < seconds * 1000;) {
        await sendCall();
        const now = performance.now();
        latenciesMs[callCount++ % MAX_SAMPLE_COUNT] = now - sentAt;
        sentAt = now;
      }
    }),
  );
  await waitForBacklog?.();
  const callsPerSecond = (callCount * 1000) / (performance.now() - startedAt);
  const samples = latenciesMs.subarray(0, callCount);
  return { callsPerSecond, p50Ms: computeQuantile(samples, 0.5), p99Ms: computeQuantile(samples, 0.99) };
}
