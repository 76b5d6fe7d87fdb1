import { Queue } from "../../core/collections/queue.ts";
import { QueueDelayEstimator } from "../../core/queue-delay-estimator.ts";
import type { Runtime } from "../../core/runtime.ts";

const TIME_SLICE_MS = 2;
/** A reply takes this many event-loop iterations to reach its socket. */
const FLUSH_ITERATIONS = 2;

export interface Schedulable {
  /** Maintained by the scheduler. */
  isQueued: boolean;
  /** Starts at most 1 handler. */
  runNextInvocation(now: number): void;
}

/** There is no slice between event-loop iterations. The first handler of an iteration opens one. */
type TimeSlice = { phase: "open"; endsAt: number } | { phase: "exhausted"; iterationsToSkip: number };

/**
 * Runs activations round-robin, 1 handler each, and yields to I/O after `TIME_SLICE_MS`. So a long mailbox delays
 * neither other entities nor lease renewals.
 */
export class Scheduler {
  private readonly runtime: Runtime;
  private readonly runQueue = new Queue<Schedulable>();
  private slice: TimeSlice | undefined;
  /** Set from the time a slice is exhausted until `runQueue` is empty. */
  private delayEstimator: QueueDelayEstimator | undefined;
  private lastRun: Schedulable | undefined;
  /** The activation that exhausted the previous slice. It runs after the rest of `runQueue` has flushed its replies. */
  private preempted: Schedulable | undefined;
  private isRunning = false;

  constructor(runtime: Runtime) {
    this.runtime = runtime;
  }

  /** If the scheduler is idle, it runs the activation before it returns. */
  schedule(activation: Schedulable): void {
    if (activation.isQueued) return;
    activation.isQueued = true;
    this.runQueue.push(activation);
    if (!this.isRunning && this.slice?.phase !== "exhausted") this.runSlice();
  }

  /** For a call behind `queueLength` others in its mailbox, each of which waits for 1 round of `runQueue`. */
  wouldMissDeadline(queueLength: number, timeoutMs: number, now: number): boolean {
    return (
      this.delayEstimator?.wouldMissDeadline((queueLength + 1) * this.runQueue.size, timeoutMs, now) === true
    );
  }

  private runSlice(): void {
    this.isRunning = true;
    while (this.runQueue.size > 0) {
      const now = this.runtime.now();
      if (!this.slice) {
        this.slice = { phase: "open", endsAt: now + TIME_SLICE_MS };
        this.runtime.setImmediate(this.endSlice);
      } else if (this.slice.phase === "open" && now > this.slice.endsAt) {
        this.slice = { phase: "exhausted", iterationsToSkip: 0 };
        this.delayEstimator ??= new QueueDelayEstimator(now);
        this.preempted = this.lastRun?.isQueued ? this.lastRun : undefined;
        break;
      }
      if (this.runQueue.peek() === this.preempted && this.lastRun !== this.preempted) {
        this.slice = { phase: "exhausted", iterationsToSkip: FLUSH_ITERATIONS };
        this.preempted = undefined;
        break;
      }
      this.delayEstimator?.recordDequeue(now);
      const activation = (this.lastRun = this.runQueue.shift()!);
      activation.isQueued = false;
      activation.runNextInvocation(now);
    }
    if (this.runQueue.size === 0) this.delayEstimator = this.preempted = this.lastRun = undefined;
    this.isRunning = false;
  }

  private readonly endSlice = (): void => {
    if (this.slice?.phase === "exhausted" && this.slice.iterationsToSkip-- > 0)
      return this.runtime.setImmediate(this.endSlice);
    if (this.preempted && this.runQueue.peek() === this.preempted) this.runQueue.push(this.runQueue.shift()!);
    this.slice = undefined;
    this.runSlice();
  };
}
