import type { Runtime } from "./runtime.ts";

/**
 * Settles as `promise` does, or, after `timeoutMs`, with what `onTimeout` returns or throws. The work behind `promise`
 * is not cancelled, and a later rejection of it is ignored.
 */
export async function withTimeout<Result, Fallback = undefined>(
  runtime: Pick<Runtime, "setTimeout">,
  timeoutMs: number,
  promise: PromiseLike<Result>,
  onTimeout?: () => Fallback,
): Promise<Result | Fallback> {
  const expiry = Promise.withResolvers<void>();
  const timer = runtime.setTimeout(timeoutMs, expiry.resolve);
  try {
    return await Promise.race([promise, expiry.promise.then(() => onTimeout?.() as Fallback)]);
  } finally {
    timer.close();
  }
}
