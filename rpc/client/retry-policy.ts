/** Decides whether, and after what delay, a client retries a call whose attempt had no final reply. */
import { type Failure, isOverloadError } from "../../core/errors.ts";
import { extendByJitter, getBackoffMs } from "../../core/jitter.ts";
import type { Runtime } from "../../core/runtime.ts";
import type { PendingCall } from "./pending-call.ts";
import { RetryBudget } from "./retry-budget.ts";

/**
 * With this many calls in flight to an overloaded entity, a refused call is not retried: the backoff would block the
 * later calls and then release them in a burst. They are delayed only long enough to share a frame.
 */
const NO_RETRY_IN_FLIGHT_COUNT = 32;
const MAX_BATCHING_DELAY_MS = 10;
const MAX_BACKOFF_MS = 1000;

/** `delayMs` is how long to pause the call's send queue. */
export type RefusalAction =
  { kind: "fail" } | { kind: "fail-and-pause"; delayMs: number } | { kind: "retry"; delayMs: number };

const FAIL: RefusalAction = { kind: "fail" };

export class RetryPolicy {
  private readonly runtime: Runtime;
  private readonly budget = new RetryBudget();

  constructor(runtime: Runtime) {
    this.runtime = runtime;
  }

  recordEntityReply(): void {
    this.budget.deposit();
  }

  /** Returns the delay after `Status.retry` or `Status.lost`. Those are retried until the deadline, with no budget. */
  getUnavailableDelayMs({ queue }: PendingCall): number {
    return getBackoffMs(this.runtime, queue.backoffCount, 20, MAX_BACKOFF_MS);
  }

  /**
   * Only overload errors are retried, after their `retryAfterMs`, and only if the delay fits the deadline, the budget
   * has a token, and no later call to the entity has been sent, which the retry would follow out of order.
   */
  decideOnRefusal({ queue, call, deadline, timeoutMs }: PendingCall, failure: Failure): RefusalAction {
    const { runtime } = this;
    if (failure.code === "overloaded" && queue.inFlightCount >= NO_RETRY_IN_FLIGHT_COUNT)
      return { kind: "fail-and-pause", delayMs: Math.min(MAX_BATCHING_DELAY_MS, timeoutMs / 100) };
    if (!isOverloadError(failure) || queue.highestSentSequence !== call.sequence) return FAIL;
    const delayMs =
      extendByJitter(runtime.random(), failure.retryAfterMs ?? Infinity) +
      getBackoffMs(runtime, queue.backoffCount, 50, MAX_BACKOFF_MS);
    if (runtime.now() + 2 * delayMs >= deadline || !this.budget.tryWithdraw()) return FAIL;
    return { kind: "retry", delayMs };
  }
}
