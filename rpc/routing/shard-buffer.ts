/** Buffers, by key hash and in arrival order, the attempts that cannot be sent to their node yet. */
import { applyJitter } from "../../core/jitter.ts";
import type { Runtime, Timer } from "../../core/runtime.ts";
import { estimateCallSize } from "../../proto/frames.ts";
import type { CallAttempt } from "./call-sender.ts";

export const BUFFER_TICK_MS = 25;
/** An attempt expires this long before its deadline, so that `applied: "no"` can still reach its client. */
const EXPIRY_MARGIN_MS = 100;
/** The key hash of attempts whose entity type is not in the shard table yet. */
export const UNKNOWN_KEY_HASH = -1;

export interface BufferedAttempt extends CallAttempt {
  readonly keyHash: number;
  readonly arrivalIndex: number;
}

/** The attempt has been removed from the buffer when either method is called. */
export interface ShardBufferListener<Attempt> {
  /** May add the attempt again. */
  onRelease(attempt: Attempt): void;
  onExpire(attempt: Attempt): void;
}

interface Bucket<Attempt> {
  attempts: Attempt[];
  retryAt: number;
}

export class ShardBuffer<Attempt extends BufferedAttempt> {
  sizeBytes = 0;
  private readonly runtime: Runtime;
  private readonly listener: ShardBufferListener<Attempt>;
  private readonly bucketsByKeyHash = new Map<number, Bucket<Attempt>>();
  private timer: Timer | undefined;

  constructor(runtime: Runtime, listener: ShardBufferListener<Attempt>) {
    this.runtime = runtime;
    this.listener = listener;
  }

  has(keyHash: number): boolean {
    return this.bucketsByKeyHash.size > 0 && this.bucketsByKeyHash.has(keyHash);
  }

  /** All attempts with the same key hash are released together, at their earliest `retryAt` or by `releaseAll`. */
  add(attempt: Attempt, retryAt: number): void {
    const bucket = this.bucketsByKeyHash.getOrInsertComputed(attempt.keyHash, () => ({
      attempts: [],
      retryAt,
    }));
    bucket.attempts.push(attempt);
    bucket.retryAt = Math.min(bucket.retryAt, retryAt);
    this.sizeBytes += estimateCallSize(attempt.call);
    this.scheduleTick();
  }

  releaseOnNextTick(keyHash: number): void {
    const bucket = this.bucketsByKeyHash.get(keyHash);
    if (bucket) bucket.retryAt = 0;
  }

  releaseAll(): void {
    for (const keyHash of Array.from(this.bucketsByKeyHash.keys()))
      if (keyHash !== UNKNOWN_KEY_HASH) this.releaseBucket(keyHash);
    // Last, because these attempts may now resolve to a key hash that has earlier attempts.
    this.releaseBucket(UNKNOWN_KEY_HASH);
  }

  /** Stops the timer. The owner must release the remaining attempts, and add no more. */
  close(): void {
    this.timer?.close();
  }

  private scheduleTick(): void {
    this.timer ??= this.runtime.setTimeout(applyJitter(this.runtime, BUFFER_TICK_MS), () =>
      this.handleTick(),
    );
  }

  private handleTick(): void {
    this.timer = undefined;
    const now = this.runtime.now();
    for (const [keyHash, bucket] of Array.from(this.bucketsByKeyHash)) {
      if (bucket.retryAt <= now) this.releaseBucket(keyHash);
      else this.expireAttempts(keyHash, bucket, now);
    }
    if (this.bucketsByKeyHash.size > 0) this.scheduleTick();
  }

  private expireAttempts(keyHash: number, bucket: Bucket<Attempt>, now: number): void {
    const isExpired = (attempt: Attempt) => attempt.deadline - now < EXPIRY_MARGIN_MS;
    const expiredAttempts = bucket.attempts.filter(isExpired);
    if (expiredAttempts.length === 0) return;
    bucket.attempts = bucket.attempts.filter((attempt) => !isExpired(attempt));
    if (bucket.attempts.length === 0) this.bucketsByKeyHash.delete(keyHash);
    for (const attempt of expiredAttempts) {
      this.sizeBytes -= estimateCallSize(attempt.call);
      this.listener.onExpire(attempt);
    }
  }

  private releaseBucket(keyHash: number): void {
    const bucket = this.bucketsByKeyHash.get(keyHash);
    if (!bucket) return;
    this.bucketsByKeyHash.delete(keyHash);
    const now = this.runtime.now();
    for (const attempt of bucket.attempts.sort((a, b) => a.arrivalIndex - b.arrivalIndex)) {
      this.sizeBytes -= estimateCallSize(attempt.call);
      if (attempt.deadline <= now) this.listener.onExpire(attempt);
      else this.listener.onRelease(attempt);
    }
  }
}
