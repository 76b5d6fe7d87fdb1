/** Bounds the memory of the requests that an adapter has queued for a slow or unreachable store. */
import { ShardlingError } from "../core/errors.ts";

const MAX_QUEUED_COUNT = 100_000;
const MAX_QUEUED_BYTES = 256 * 1024 * 1024;

/** Returns undefined if the queue accepts another request. The message is constant, so `FailureLog` logs it once. */
export function getQueueFullError(
  storeName: string,
  queuedCount: number,
  queuedBytes: number,
): ShardlingError | undefined {
  if (queuedCount < MAX_QUEUED_COUNT && queuedBytes < MAX_QUEUED_BYTES) return undefined;
  const limit = queuedCount < MAX_QUEUED_COUNT ? `${MAX_QUEUED_BYTES} bytes` : `${MAX_QUEUED_COUNT} requests`;
  return new ShardlingError("overloaded", `the request queue for ${storeName} is at its limit of ${limit}`);
}
