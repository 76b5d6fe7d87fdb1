/** Exponential backoff with full jitter, on the injected runtime so that the simulation can replay it. */
import { getBackoffMs } from "./jitter.ts";
import { type Runtime, sleep } from "./runtime.ts";

export interface BackoffPolicy {
  /** The upper bound of the first delay. It doubles with each attempt, up to `maxDelayMs`. */
  initialDelayMs: number;
  maxDelayMs: number;
  /** Default: unlimited. */
  maxAttempts?: number | undefined;
  /** No delay starts after this much time has elapsed. Default: unlimited. */
  timeoutMs?: number | undefined;
  /** No delay or retry starts once it is aborted. */
  signal?: Pick<AbortSignal, "aborted"> | undefined;
}

export interface RetryPolicy extends BackoffPolicy {
  /** Called after each failed attempt. If it returns false, the error is rethrown. Default: every error is retried. */
  shouldRetry?: ((error: unknown, attempt: number) => boolean) | undefined;
}

/**
 * Yields 0 at once, then 1, 2, … after a backoff delay each, until `policy` is exhausted. For attempts whose failure
 * is a result, such as a write conflict: leave the loop on success.
 */
export async function* iterateAttempts(runtime: Runtime, policy: BackoffPolicy): AsyncGenerator<number> {
  const { initialDelayMs, maxDelayMs, maxAttempts = Infinity, timeoutMs = Infinity, signal } = policy;
  const deadline = runtime.now() + timeoutMs;
  for (let attempt = 0; ; attempt++) {
    yield attempt;
    if (attempt + 1 >= maxAttempts || runtime.now() > deadline || signal?.aborted) return;
    await sleep(runtime, getBackoffMs(runtime, attempt, initialDelayMs, maxDelayMs));
    if (signal?.aborted) return;
  }
}

/** Calls `task` until it resolves. Rejects with the last error once `policy` is exhausted. */
export async function retryWithBackoff<Result>(
  runtime: Runtime,
  policy: RetryPolicy,
  task: (attempt: number) => Promise<Result>,
): Promise<Result> {
  let lastError: unknown;
  for await (const attempt of iterateAttempts(runtime, policy)) {
    try {
      return await task(attempt);
    } catch (error) {
      if (policy.shouldRetry?.(error, attempt) === false) throw error;
      lastError = error;
    }
  }
  throw lastError;
}
