import type { QueueDelayEstimator } from "../../core/queue-delay-estimator.ts";
import type { Runtime, Timer } from "../../core/runtime.ts";
import type { Call } from "../../proto/frames.ts";
import type { CallTarget } from "../calls.ts";
import type { ConnectionAffinity } from "../routing/call-sender.ts";

/** A call alternates between "queued" and "in-flight", once per attempt, until it is "settled". */
export type CallState = "queued" | "in-flight" | "settled";

export interface SendQueueEntry<Entry> {
  readonly call: Call;
  state: CallState;
  previous: Entry | undefined;
  next: Entry | undefined;
  /** The number of entries that were added to the queue before this one. */
  enqueueIndex: number;
}

/** The pending calls of 1 client to 1 entity, as an intrusive linked list in call order. */
export class SendQueue<Entry extends SendQueueEntry<Entry>> implements ConnectionAffinity {
  readonly target: CallTarget;
  readonly hash: number;
  size = 0;
  oldest: Entry | undefined;
  inFlightCount = 0;
  inFlightBytes = 0;
  highestSentSequence = 0;
  /** The number of pauses that have elapsed since a call last settled. */
  backoffCount = 0;

  /** Set by the `CallSender`. */
  connection: unknown;
  /** Set by `FlowControl` while the queue exceeds the entity's window, since the node cannot shed calls it has not received. */
  delayEstimator: QueueDelayEstimator | undefined;
  /** Set by `FlowControl` while the queue is in its `readyQueues`. */
  isReady = false;
  /** Set by `SendQueueTable`. */
  nextInBucket: SendQueue<Entry> | undefined;

  private newest: Entry | undefined;
  /** Every entry before it is in flight. */
  private cursor: Entry | undefined;
  private nextIndex = 0;
  /** While it is set, nothing is sent, so that later calls cannot overtake a retry. */
  private pauseTimer: Timer | undefined;

  constructor(target: CallTarget, hash: number) {
    this.target = target;
    this.hash = hash;
  }

  add(entry: Entry): void {
    this.size++;
    entry.enqueueIndex = this.nextIndex++;
    entry.previous = this.newest;
    if (this.newest) this.newest.next = entry;
    else this.oldest = entry;
    this.newest = entry;
    this.cursor ??= entry;
  }

  remove(entry: Entry): void {
    const { previous, next } = entry;
    if (this.cursor === entry) this.cursor = next;
    if (previous) previous.next = next;
    else this.oldest = next;
    if (next) next.previous = previous;
    else this.newest = previous;
    entry.previous = entry.next = undefined;
    this.backoffCount = 0;
    if (--this.size === 0) this.cancelPause();
  }

  peekNextToSend(): Entry | undefined {
    if (this.pauseTimer) return undefined;
    while (this.cursor?.state === "in-flight") this.cursor = this.cursor.next;
    return this.cursor;
  }

  markInFlight(entry: Entry, bytes: number): void {
    entry.state = "in-flight";
    this.highestSentSequence = Math.max(this.highestSentSequence, entry.call.sequence);
    this.inFlightCount++;
    this.inFlightBytes += bytes;
  }

  markAttemptComplete(entry: Entry, bytes: number): void {
    entry.state = "queued";
    this.inFlightCount--;
    this.inFlightBytes -= bytes;
  }

  /** Does nothing if the queue is already paused. */
  pause(runtime: Runtime, delayMs: number, onResume: () => void): void {
    this.pauseTimer ??= runtime.setTimeout(delayMs, () => {
      this.backoffCount++;
      this.resume();
      onResume();
    });
  }

  cancelPause(): void {
    this.pauseTimer?.close();
    this.pauseTimer = undefined;
  }

  /** Ends any pause, and rewinds to the oldest entry so that retries are sent first. */
  resume(): void {
    this.cancelPause();
    this.cursor = this.oldest;
  }
}
