import { ShardlingError } from "../../core/errors.ts";
import { type BackoffPolicy, iterateAttempts } from "../../core/retry.ts";
import { systemRuntime } from "../../core/runtime.ts";

/** The delays add up to about 1 s. */
export const CONTENTION_BACKOFF: BackoffPolicy = { initialDelayMs: 2, maxDelayMs: 40, maxAttempts: 51 };

/** The result of an attempt that lost a race with another request, and must be repeated. */
export class Contention {
  readonly reason: string;

  constructor(reason = "a key in NATS was modified concurrently") {
    this.reason = reason;
  }
}

/**
 * Calls `task` until it returns something other than `Contention`. A caller on a hot path makes the first attempt
 * itself, and passes its result as `firstResult`.
 */
export async function retryOnContention<Result>(
  task: (attempt: number) => Promise<Result | Contention>,
  firstResult?: Contention,
): Promise<Result> {
  let lastReason = "";
  for await (const attempt of iterateAttempts(systemRuntime, CONTENTION_BACKOFF)) {
    const result = attempt === 0 && firstResult ? firstResult : await task(attempt);
    if (!(result instanceof Contention)) return result;
    lastReason = result.reason;
  }
  throw new ShardlingError(
    "unavailable",
    `${lastReason} (${CONTENTION_BACKOFF.maxAttempts} attempts failed)`,
  );
}
