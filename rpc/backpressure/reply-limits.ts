/** The limits on the replies that 1 client has not read. They apply to frame streams, unary gRPC and HTTP alike. */
import { LARGE_MESSAGE_BYTES, type MemoryBudget } from "../../transport/memory-budget.ts";

const BACKLOG_BYTES = 1024 * 1024;
const MAX_UNSENT_BYTES = 64 * 1024 * 1024;
/** The error that would replace a smaller reply saves too little. */
const MIN_DISCARDED_BYTES = 1024;

/** Whether the client's next calls must wait until it has read more. */
export function isBacklogged(budget: MemoryBudget, unsentBytes: number): boolean {
  return unsentBytes > LARGE_MESSAGE_BYTES && (unsentBytes > BACKLOG_BYTES || budget.isLow);
}

/**
 * Returns the reason if a reply must be discarded. That is the last resort, for calls that had already started when
 * their replies proved much larger than the estimate. The client is told that the outcome is unknown.
 */
export function getDiscardReason(
  budget: MemoryBudget,
  unsentBytes: number,
  replyBytes: number,
): string | undefined {
  if (replyBytes < MIN_DISCARDED_BYTES) return undefined;
  const limitBytes = budget.isFull
    ? LARGE_MESSAGE_BYTES
    : Math.min(MAX_UNSENT_BYTES, Math.floor(budget.limitBytes / 3));
  if (unsentBytes <= limitBytes) return undefined;
  budget.discardedReplyCount++;
  return `a reply of ${replyBytes} bytes was discarded: the client has ${unsentBytes} bytes of unread replies, and the limit is ${limitBytes}`;
}
