import type { Failure } from "../../core/errors.ts";
import { getBackoffMs } from "../../core/jitter.ts";
import type { Runtime } from "../../core/runtime.ts";
import type { AttemptPolicy } from "../../entity/retry-options.ts";
import { isTransientFailure } from "../handlers/handler-errors.ts";

/** True for an error that is neither declared nor known to be transient. */
export const isUnexpectedFailure = ({ code, errorId }: Failure) =>
  code === "rejected" && errorId !== undefined;

/** A provider's SDK reports an outage with errors of its own, so only a declared error and an invalid value are final. */
export const isRetryableFailure = (failure: Failure) =>
  isUnexpectedFailure(failure) || isTransientFailure(failure) || failure.code === "timeout";

/** Returns undefined if `failure` is final. `failureCount` includes it. */
export function getRetryDelayMs(
  runtime: Pick<Runtime, "random">,
  { maxAttempts, initialDelayMs, maxDelayMs }: AttemptPolicy["retry"],
  failureCount: number,
  failure: Failure,
): number | undefined {
  if (failureCount >= maxAttempts || !isRetryableFailure(failure)) return undefined;
  // The jitter is added, since a provider gives all of its callers the same `retryAfterMs`.
  const backoffMs = getBackoffMs(runtime, failureCount - 1, initialDelayMs, maxDelayMs);
  return Math.ceil((failure.retryAfterMs ?? 0) + backoffMs);
}
