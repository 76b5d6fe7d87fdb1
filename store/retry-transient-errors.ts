import { ShardlingError } from "../core/errors.ts";
import { type RetryPolicy, retryWithBackoff } from "../core/retry.ts";
import type { Runtime } from "../core/runtime.ts";

function isTransientError(error: unknown): boolean {
  if (error instanceof ShardlingError) return error.code === "unavailable" || error.code === "timeout";
  return !(error instanceof SyntaxError);
}

const RETRY_POLICY: RetryPolicy = {
  initialDelayMs: 100,
  maxDelayMs: 1000,
  // Covers 2 leader elections.
  timeoutMs: 20_000,
  shouldRetry: isTransientError,
};

/** For a server's start-up, which a short store outage should delay and not fail. `task` must be idempotent. */
export function retryTransientErrors<Result>(runtime: Runtime, task: () => Promise<Result>): Promise<Result> {
  return retryWithBackoff(runtime, RETRY_POLICY, task);
}
