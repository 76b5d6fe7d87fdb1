/** Fewer samples do not give a rate: 1 slow handler is not an overload. */
const MIN_SAMPLE_COUNT = 4;
/** Beyond this, older samples decay. */
const MAX_SAMPLE_COUNT = 256;
/** A commit completes hundreds of calls at one instant, so the window spans this many of the longest gap. */
const MIN_WINDOW_GAPS = 32;

/** Estimates a queue's delay from its dequeue rate since it was last empty. */
export class QueueDelayEstimator {
  private readonly startedAt: number;
  private windowStartedAt: number;
  private dequeueCount = 0;
  private lastDequeuedAt: number;
  /** Excluded from the rate: 1 stall of the store or the process does not predict what follows. */
  private longestGapMs = 0;

  constructor(now: number) {
    this.startedAt = this.windowStartedAt = this.lastDequeuedAt = now;
  }

  recordDequeue(now: number): void {
    this.longestGapMs = Math.max(this.longestGapMs, now - this.lastDequeuedAt);
    this.lastDequeuedAt = now;
    if (
      ++this.dequeueCount < MAX_SAMPLE_COUNT ||
      now - this.windowStartedAt < MIN_WINDOW_GAPS * this.longestGapMs
    )
      return;
    this.dequeueCount /= 2;
    this.longestGapMs /= 2;
    this.windowStartedAt = (this.windowStartedAt + now) / 2;
  }

  /** True if a call behind `queueLength` others would wait over 75% of `timeoutMs`. A burst under 10% of it never counts. */
  wouldMissDeadline(queueLength: number, timeoutMs: number, now: number): boolean {
    if (this.dequeueCount < MIN_SAMPLE_COUNT || now - this.startedAt < timeoutMs / 10) return false;
    // The gap in progress is excluded too, since it may be a second stall.
    const activeMs = this.lastDequeuedAt - this.windowStartedAt - this.longestGapMs;
    return (queueLength * activeMs) / (this.dequeueCount - 1) > timeoutMs * 0.75;
  }
}
