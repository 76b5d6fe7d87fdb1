/** Renews and releases an acquired lock. */
import { isOverloadError, ShardlingError } from "../core/errors.ts";
import { PeriodicTask } from "../core/periodic-task.ts";
import { retryWithBackoff } from "../core/retry.ts";
import { type Runtime, sleep, type Timer } from "../core/runtime.ts";
import { quote } from "../core/text.ts";
import type { EntityReference } from "../entity/reference.ts";
import type { lockEntity, LockRequest } from "../entity/system/lock.ts";
import type { LockReleaser } from "./lock-releaser.ts";
import type { HeldLock } from "./types.ts";

export const RENEWALS_PER_TTL = 3;
/** The timeout of a release by a client that does not hold the lock. */
export const CANCEL_TIMEOUT_MS = 1000;
/** The holder's signal aborts this fraction of `ttlMs` after its last renewal was sent, before the lock expires. */
const VALIDITY_FRACTION = 0.9;
const MAX_RETRY_DURATION_MS = 15_000;

export interface LockGrant {
  name: string;
  entity: EntityReference<typeof lockEntity>;
  request: LockRequest;
  token: number;
  /** When the `acquire` call that returned `token` was sent. */
  sentAt: number;
}

/** `onEnd` is called when the lock is released or lost. */
export function createHeldLock(
  runtime: Runtime,
  releaser: LockReleaser,
  grant: LockGrant,
  onEnd: () => void,
): HeldLock {
  const { name, entity, request, token } = grant;
  const { ttlMs } = request;
  const controller = new AbortController();
  let validityTimer: Timer | undefined;
  let pendingRelease: Promise<void> | undefined;

  const endLock = (reason: string) => {
    validityTimer?.close();
    void renewalTask.stop();
    onEnd();
    controller.abort(new ShardlingError("cancelled", `the lock ${quote(name)} ${reason}`));
  };
  const extendValidity = (sentAt: number) => {
    validityTimer?.close();
    validityTimer = runtime.setTimeout(sentAt + ttlMs * VALIDITY_FRACTION - runtime.now(), () =>
      endLock(`could not be renewed in time (ttlMs is ${ttlMs})`),
    );
  };
  const renewLock = async () => {
    const sentAt = runtime.now();
    if (!(await entity.renew(request, { signal: controller.signal }))) endLock("has expired");
    else if (!controller.signal.aborted) extendValidity(sentAt);
  };
  const startRelease = async () => {
    const isLost = controller.signal.aborted;
    endLock("was released");
    if (isLost) {
      // The lock has expired or is about to, and whatever stopped its renewal would probably delay this call too.
      entity.release(request.id, { timeoutMs: CANCEL_TIMEOUT_MS }).catch(() => {});
      return;
    }
    await releaser.runRelease((signal) =>
      retryOnOverload(runtime, ttlMs, () => entity.release(request.id, { signal })),
    );
  };
  const release = () => (pendingRelease ??= startRelease());

  // A failed renewal is retried in the next period, until `validityTimer` fires.
  const renewalTask = new PeriodicTask(runtime, ttlMs / RENEWALS_PER_TTL, () =>
    retryOnOverload(runtime, ttlMs, renewLock),
  );
  extendValidity(grant.sentAt);
  return {
    token,
    signal: controller.signal,
    release,
    [Symbol.asyncDispose]: release,
  };
}

/**
 * Retries `call` after overload errors, for at most `ttlMs` or 15 s. Only the holder does this: if the waiters' calls
 * crowded out its own, the queue would never advance.
 */
export function retryOnOverload<Result>(
  runtime: Runtime,
  ttlMs: number,
  call: () => Promise<Result>,
): Promise<Result> {
  const durationMs = Math.min(ttlMs, MAX_RETRY_DURATION_MS);
  const deadline = runtime.now() + durationMs;
  const maxDelayMs = durationMs / 30;
  let retryAfterMs = 0;
  const shouldRetry = (error: unknown) => {
    if (!(error instanceof ShardlingError && isOverloadError(error))) return false;
    retryAfterMs = error.retryAfterMs ?? 0;
    return runtime.now() + retryAfterMs + maxDelayMs <= deadline;
  };
  // Started synchronously, so that a `client.close()` right after an unawaited `release()` waits for it.
  const firstAttempt = call();
  return retryWithBackoff(runtime, { initialDelayMs: 50, maxDelayMs, shouldRetry }, (attempt) =>
    attempt === 0 ? firstAttempt : sleep(runtime, retryAfterMs).then(call),
  );
}
