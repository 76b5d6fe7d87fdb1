import { expect, test, vi } from "vitest";
import { retryWithBackoff } from "../../core/retry.ts";
import { withTimeout } from "../../core/timeout.ts";

/** Each timer fires at once and advances the clock. `random` returns its upper bound. */
function createRuntime(): any {
  const delaysMs: number[] = [];
  return {
    delaysMs,
    random: () => 1,
    now: () => delaysMs.reduce((total, delayMs) => total + delayMs, 0),
    setTimeout: (delayMs: number, callback: () => void) => (delaysMs.push(delayMs), setTimeout(callback)),
  };
}

const BACKOFF = { initialDelayMs: 10, maxDelayMs: 40 };
const failAttempt = async (attempt: number) => Promise.reject(new Error(`attempt ${attempt}`));

test("the delay doubles up to maxDelayMs until the task resolves", async () => {
  const runtime = createRuntime();
  const runAttempt = async (attempt: number) => (attempt < 4 ? failAttempt(attempt) : "done");
  expect(await retryWithBackoff(runtime, BACKOFF, runAttempt)).toBe("done");
  expect(runtime.delaysMs).toEqual([10, 20, 40, 40]);
});

test.for([
  { limit: { maxAttempts: 3 }, lastAttempt: 2 },
  { limit: { timeoutMs: 35 }, lastAttempt: 3 },
  { limit: { signal: AbortSignal.abort() }, lastAttempt: 0 },
  { limit: { shouldRetry: (_error: unknown, attempt: number) => attempt < 1 }, lastAttempt: 1 },
])("with $limit, it rejects with the error of attempt $lastAttempt", async ({ limit, lastAttempt }) => {
  const result = retryWithBackoff(createRuntime(), { ...BACKOFF, ...limit }, failAttempt);
  await expect(result).rejects.toThrow(`attempt ${lastAttempt}`);
});

test("withTimeout calls onTimeout only if the promise has not settled", async () => {
  const onTimeout = vi.fn(() => "timed out");
  expect(await withTimeout(createRuntime(), 5, Promise.resolve("value"), onTimeout)).toBe("value");
  expect(await withTimeout(createRuntime(), 5, new Promise(() => {}), onTimeout)).toBe("timed out");
  expect(onTimeout).toHaveBeenCalledOnce();
});
