/**
 * Decides when a client's queued calls are sent. A call that exceeds the client's window or its entity's window stays
 * in its send queue, where it is certain not to have been executed. Queues share the client's window round-robin.
 */
import { Queue } from "../../core/collections/queue.ts";
import { QueueDelayEstimator } from "../../core/queue-delay-estimator.ts";
import type { Runtime } from "../../core/runtime.ts";
import type { CallSender } from "../routing/call-sender.ts";
import { getAccountedBytes, MAX_CALLS_PAST_WATERMARK } from "../validation.ts";
import type { PendingCall } from "./pending-call.ts";
import { ReconnectThrottle } from "./reconnect-throttle.ts";
import type { SendQueue } from "./send-queue.ts";

export const DEFAULT_WINDOW_BYTES = 16 * 1024 * 1024;
const ENTITY_WINDOW_CALLS = 512;
const ENTITY_WINDOW_BYTES = 2 * 1024 * 1024;
const MAX_PENDING_BYTES = 1024 * 1024 * 1024;

type CallQueue = SendQueue<PendingCall>;

export class FlowControl {
  private readonly runtime: Runtime;
  private readonly sender: CallSender;
  private readonly windowBytes: number;
  private readonly throttle: ReconnectThrottle;
  /** The queues that had a sendable call when they were added. */
  private readonly readyQueues = new Queue<CallQueue>();
  private pendingCount = 0;
  private pendingBytes = 0;
  private inFlightBytes = 0;
  /** Guards `sendQueuedCalls` against re-entry, since a reply can arrive within `sender.send`. */
  private isSending = false;

  /** If `windowBytes` is `Infinity`, entities have no window either. */
  constructor(runtime: Runtime, sender: CallSender, windowBytes: number) {
    this.runtime = runtime;
    this.sender = sender;
    this.windowBytes = windowBytes;
    this.throttle = new ReconnectThrottle(runtime, () => this.sendQueuedCalls());
  }

  /** Returns an error message if the pending calls use too much memory to admit another. */
  getMemoryLimitMessage(): string | undefined {
    if (this.pendingBytes <= MAX_PENDING_BYTES) return undefined;
    return `this client has too many pending calls: ${this.pendingCount} calls count for ${this.pendingBytes} bytes, and the limit is ${MAX_PENDING_BYTES}`;
  }

  /** Adds a new call to its queue, and sends it if the windows allow. */
  enqueueCall(pending: PendingCall, now: number): void {
    const { queue } = pending;
    this.throttle.recordCall(now);
    this.pendingCount++;
    this.pendingBytes += getAccountedBytes(pending.call);
    queue.add(pending);
    if (queue.size > ENTITY_WINDOW_CALLS && this.windowBytes < Infinity)
      queue.delayEstimator ??= new QueueDelayEstimator(now);
    this.scheduleQueue(queue);
  }

  /** Removes a settled call from its queue. Call `scheduleQueue` afterwards. */
  dequeueCall(pending: PendingCall): void {
    const { queue } = pending;
    this.pendingCount--;
    this.pendingBytes -= getAccountedBytes(pending.call);
    queue.remove(pending);
    if (queue.size <= ENTITY_WINDOW_CALLS) queue.delayEstimator = undefined;
  }

  /** Releases the window capacity of an attempt that has a reply or was abandoned. */
  completeAttempt(pending: PendingCall): void {
    const bytes = getAccountedBytes(pending.call);
    pending.queue.markAttemptComplete(pending, bytes);
    this.inFlightBytes -= bytes;
  }

  /** Sends nothing from `queue` for `delayMs`, unless it is already paused. It then resumes from its oldest call. */
  pauseQueue(queue: CallQueue, delayMs: number): void {
    queue.pause(this.runtime, delayMs, () => this.scheduleQueue(queue));
    this.scheduleQueue(queue);
  }

  /** Sends the calls that the windows allow, after a change to `queue`. */
  scheduleQueue(queue: CallQueue): void {
    this.markReady(queue);
    this.sendQueuedCalls();
  }

  /** Resumes `queues` at a throttled rate, oldest call first, since that call is nearest its deadline. */
  resumeAfterOutage(queues: CallQueue[]): void {
    this.throttle.start(this.pendingCount);
    for (const queue of queues.toSorted((a, b) => a.oldest!.call.sequence - b.oldest!.call.sequence)) {
      queue.resume();
      this.markReady(queue);
    }
    this.sendQueuedCalls();
  }

  close(): void {
    this.throttle.close();
  }

  private sendQueuedCalls(): void {
    if (this.isSending) return;
    this.isSending = true;
    while (this.readyQueues.size > 0 && this.inFlightBytes < this.windowBytes) {
      const queue = this.readyQueues.peek()!;
      const pending = this.findSendableCall(queue);
      if (pending && !this.throttle.tryAcquire()) break;
      this.readyQueues.shift();
      queue.isReady = false;
      if (!pending) continue;
      const bytes = getAccountedBytes(pending.call);
      pending.call.mark = queue.oldest!.call.sequence;
      queue.markInFlight(pending, bytes);
      this.inFlightBytes += bytes;
      this.sender.send(pending, queue);
      this.markReady(queue);
    }
    if (this.readyQueues.size === 0) this.throttle.stop();
    this.isSending = false;
  }

  private markReady(queue: CallQueue): void {
    if (queue.isReady || !this.findSendableCall(queue)) return;
    queue.isReady = true;
    this.readyQueues.push(queue);
  }

  private findSendableCall(queue: CallQueue): PendingCall | undefined {
    const next = queue.peekNextToSend();
    if (!next || this.windowBytes === Infinity) return next;
    const isWindowFull =
      queue.inFlightCount >= ENTITY_WINDOW_CALLS || queue.inFlightBytes >= ENTITY_WINDOW_BYTES;
    return isWindowFull || next.enqueueIndex - queue.oldest!.enqueueIndex >= MAX_CALLS_PAST_WATERMARK
      ? undefined
      : next;
  }
}
