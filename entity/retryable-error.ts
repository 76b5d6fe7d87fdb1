import { describeValue } from "../core/describe-value.ts";

const BRAND = Symbol.for("shardling.retryable-error");
const MAX_RETRY_AFTER_MS = 24 * 3_600_000;

export interface RetryableErrorOptions extends ErrorOptions {
  /** The minimum delay before a send or timer is retried, at most 24 hours. A caller gets it in its error. */
  retryAfterMs?: number | undefined;
}

/**
 * Thrown by a handler that may succeed later. The caller gets `unavailable`, the failure is not stored under the
 * idempotency key, and a send or timer is retried with backoff.
 */
export class RetryableError extends Error {
  static {
    Object.defineProperty(this.prototype, BRAND, { value: true });
  }

  /** By brand, since an entity module that is compiled to CommonJS gets a second copy of this class. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    return this === RetryableError ? BRAND in Object(value) : super[Symbol.hasInstance](value);
  }

  override name = "RetryableError";
  readonly retryAfterMs: number | undefined;

  constructor(message: string, options: RetryableErrorOptions = {}) {
    super(message, options);
    const { retryAfterMs } = options;
    if (retryAfterMs !== undefined && !(typeof retryAfterMs === "number" && retryAfterMs >= 0))
      throw new TypeError(`retryAfterMs must be a number of at least 0; got ${describeValue(retryAfterMs)}`);
    this.retryAfterMs = retryAfterMs && Math.min(Math.ceil(retryAfterMs), MAX_RETRY_AFTER_MS);
  }
}
