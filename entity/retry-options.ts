/** The options that tasks and workflow steps share. */
import { checkKnownOptions } from "../core/validate-options.ts";
import { checkValue } from "./validate-spec.ts";

const MAX_DURATION_MS = 24 * 3_600_000;

/** Exponential backoff with full jitter. A declared error is never retried. */
export interface RetryOptions {
  /** The number of attempts that may fail, including the first. It may be `Infinity`. Default: 20. */
  maxAttempts?: number | undefined;
  /** The upper bound of the first delay. It doubles after each failure. Default: 1,000. */
  initialDelayMs?: number | undefined;
  /** The upper bound of any delay. Default: 300,000, or `initialDelayMs` if that is larger. */
  maxDelayMs?: number | undefined;
}

export interface AttemptOptions {
  retry?: RetryOptions | undefined;
  /** An attempt that runs for this long is aborted, and counts as failed. At most 24 hours. Default: 60,000. */
  timeoutMs?: number | undefined;
}

/** `AttemptOptions` after validation, with defaults applied. */
export interface AttemptPolicy {
  readonly retry: { readonly [Name in keyof RetryOptions]-?: number };
  readonly timeoutMs: number;
}

function checkDuration(name: string, durationMs: number): void {
  checkValue(
    Number.isInteger(durationMs) && durationMs >= 1 && durationMs <= MAX_DURATION_MS,
    `${name} must be an integer from 1 to ${MAX_DURATION_MS} (24 hours)`,
    durationMs,
  );
}

/** Throws `invalid_input` if an option is invalid. */
export function parseAttemptOptions({ retry = {}, timeoutMs = 60_000 }: AttemptOptions): AttemptPolicy {
  checkValue(
    typeof retry === "object" && retry !== null,
    "retry must be { maxAttempts?, initialDelayMs?, maxDelayMs? }",
    retry,
  );
  checkKnownOptions(retry, ["maxAttempts", "initialDelayMs", "maxDelayMs"], "retry option");
  const { maxAttempts = 20, initialDelayMs = 1000, maxDelayMs = Math.max(300_000, initialDelayMs) } = retry;
  checkValue(
    maxAttempts === Infinity || (Number.isInteger(maxAttempts) && maxAttempts >= 1),
    "retry.maxAttempts must be an integer of at least 1, or Infinity",
    maxAttempts,
  );
  checkDuration("retry.initialDelayMs", initialDelayMs);
  checkDuration("retry.maxDelayMs", maxDelayMs);
  checkDuration("timeoutMs", timeoutMs);
  return { retry: { maxAttempts, initialDelayMs, maxDelayMs }, timeoutMs };
}
