import type { Runtime } from "../../core/runtime.ts";

/** This many retryable failures in a row, of any entities' tasks, are taken for an outage of the provider. */
const OUTAGE_FAILURE_COUNT = 10;
/** Not lower, since the failures may be those of a few tasks, which must not hold back all others. */
const OUTAGE_CONCURRENCY_FRACTION = 0.1;

/** One entity's tasks of one definition. */
export interface TaskSource {
  /** Starts an attempt, and returns false if no task is ready. */
  startNextTask(): boolean;
}

/**
 * Limits the attempts of one task definition on one node, and serves the waiting entities round-robin. An outage lowers
 * the limit. Each answer then raises it by 1, so it doubles per round trip, as in TCP's slow start.
 */
export class TaskQueue {
  runningCount = 0;
  private readonly runtime: Pick<Runtime, "setImmediate">;
  private readonly concurrency: number;
  private readonly sources = new Set<TaskSource>();
  private limit: number;
  private consecutiveFailureCount = 0;
  private isScheduled = false;

  constructor(runtime: TaskQueue["runtime"], concurrency: number) {
    this.runtime = runtime;
    this.concurrency = this.limit = concurrency;
  }

  addSource(source: TaskSource): void {
    this.sources.add(source);
    this.scheduleStart();
  }

  removeSource(source: TaskSource): void {
    this.sources.delete(source);
  }

  /** Call it once for each attempt that a source has started. */
  releaseSlot(hasRetryableFailure: boolean): void {
    const { concurrency } = this;
    this.runningCount--;
    this.consecutiveFailureCount = hasRetryableFailure ? this.consecutiveFailureCount + 1 : 0;
    if (!hasRetryableFailure) this.limit = Math.min(concurrency, this.limit + 1);
    else if (this.consecutiveFailureCount >= OUTAGE_FAILURE_COUNT)
      this.limit = Math.ceil(concurrency * OUTAGE_CONCURRENCY_FRACTION);
    this.scheduleStart();
  }

  /** User code must not run inside the commit that enqueued it. */
  private scheduleStart(): void {
    if (this.isScheduled || this.sources.size === 0 || this.runningCount >= this.limit) return;
    this.isScheduled = true;
    this.runtime.setImmediate(() => {
      this.isScheduled = false;
      // The iteration also visits a source that is added again.
      for (const source of this.sources) {
        if (this.runningCount >= this.limit) return;
        this.sources.delete(source);
        if (!source.startNextTask()) continue;
        this.runningCount++;
        this.sources.add(source);
      }
    });
  }
}
