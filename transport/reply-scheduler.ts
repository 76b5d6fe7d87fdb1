import { Queue } from "../core/collections/queue.ts";
import type { Reply } from "../proto/frames.ts";

/** A queue's turn ends with the reply that reaches this size. */
const TURN_BYTES = 32 * 1024;

export const estimateReplySize = (reply: Reply) => 64 + reply.payload.length;

/** The unsent replies to 1 caller. Only `ReplyScheduler` changes it. */
export class ReplyQueue {
  readonly replies = new Queue<Reply>();
  sizeBytes = 0;
}

/** Shares a stream among its callers round-robin by bytes. The replies to 1 caller stay in order. */
export class ReplyScheduler {
  size = 0;
  sizeBytes = 0;
  /** The queues that are not empty. */
  private readonly activeQueues = new Queue<ReplyQueue>();

  push(reply: Reply, queue: ReplyQueue): void {
    const replyBytes = estimateReplySize(reply);
    if (queue.replies.size === 0) this.activeQueues.push(queue);
    queue.replies.push(reply);
    queue.sizeBytes += replyBytes;
    this.size++;
    this.sizeBytes += replyBytes;
  }

  /** Removes and returns up to `maxCount` replies. The last may take them past `targetBytes`. */
  take(maxCount: number, targetBytes: number): Reply[] {
    const replies: Reply[] = [];
    let takenBytes = 0;
    while (this.activeQueues.size > 0 && replies.length < maxCount && takenBytes < targetBytes) {
      const queue = this.activeQueues.shift()!;
      let turnBytes = 0;
      while (queue.replies.size > 0 && replies.length < maxCount && turnBytes < TURN_BYTES) {
        const reply = queue.replies.shift()!;
        turnBytes += estimateReplySize(reply);
        replies.push(reply);
      }
      queue.sizeBytes -= turnBytes;
      takenBytes += turnBytes;
      if (queue.replies.size > 0) this.activeQueues.push(queue);
    }
    this.size -= replies.length;
    this.sizeBytes -= takenBytes;
    return replies;
  }
}
