/**
 * Multiplexes requests over one reply inbox, with flow control and timeouts.
 *
 * Timeouts are counted in timer ticks. A stall of the event loop is 1 tick whatever its duration, so it cannot time out
 * a reply that is already in the socket's buffer.
 */
import type { Msg, MsgHdrs } from "@nats-io/transport-node";
import { Queue } from "../../core/collections/queue.ts";
import { ShardlingError } from "../../core/errors.ts";
import { getQueueFullError } from "../queue-limit.ts";
import { TICK_MS } from "../tick.ts";

const BASE_TIMEOUT_TICKS = 10;
/** The lowest transfer rate that does not time out. */
const MIN_BYTES_PER_TICK = 256 * 1024;
/** More would only queue in the server. */
const MAX_IN_FLIGHT_COUNT = 512;
const MAX_IN_FLIGHT_BYTES = 8 * 1024 * 1024;

export interface OutgoingMessage {
  subject: string;
  data: Uint8Array;
  headers?: MsgHdrs | undefined;
}

export interface Request extends OutgoingMessage {
  /** Sent directly before the request, with no reply, so that a connection has at most 1 atomic batch open. */
  precedingMessages?: OutgoingMessage[] | undefined;
  /** The approximate size of the request and its replies. */
  estimatedBytes: number;
  /** Returns whether more replies are expected. */
  onReply(reply: Msg): boolean;
  onFailure(error: unknown): void;
}

interface PendingRequest {
  request: Request;
  deadlineTick: number;
  /** Ascending in the order of sending. 0 while the request is queued. */
  sendSequence: number;
}

type SendRequest = (request: Request, requestId: string) => void;

export class RequestMultiplexer {
  /** Added to every timeout, for the round-trip time of a distant server. */
  extraTicks = 0;
  /** Undefined while disconnected. */
  private sendRequest: SendRequest | undefined;
  private disconnectError: Error | undefined;
  private readonly inFlightById = new Map<string, PendingRequest>();
  private readonly queue = new Queue<PendingRequest>();
  private inFlightBytes = 0;
  private queuedBytes = 0;
  private lastSendSequence = 0;
  /** The lowest `sendSequence` that has had a reply in the current tick. */
  private minRepliedSequence = Infinity;
  private currentTick = 0;
  private lastReplyTick = 0;

  private get minTimeoutTicks(): number {
    return BASE_TIMEOUT_TICKS + this.extraTicks;
  }

  /** Grows with the bytes in flight. */
  get timeoutTicks(): number {
    return this.minTimeoutTicks + Math.floor(this.inFlightBytes / MIN_BYTES_PER_TICK);
  }

  enqueue(request: Request): void {
    const error = getQueueFullError("NATS", this.queue.size, this.queuedBytes);
    if (error) return request.onFailure(error);
    this.queue.push({ request, deadlineTick: this.currentTick + this.minTimeoutTicks, sendSequence: 0 });
    this.queuedBytes += request.estimatedBytes;
    this.sendQueued();
  }

  handleReply(requestId: string, reply: Msg): void {
    const pending = this.inFlightById.get(requestId);
    if (!pending) return;
    this.lastReplyTick = this.currentTick;
    this.minRepliedSequence = Math.min(this.minRepliedSequence, pending.sendSequence);
    try {
      if (pending.request.onReply(reply)) return;
    } catch (error) {
      pending.request.onFailure(error);
    }
    this.removeInFlight(requestId, pending);
    this.sendQueued();
  }

  /** Returns whether a request in flight timed out. */
  handleTick(): boolean {
    const { minRepliedSequence } = this;
    this.minRepliedSequence = Infinity;
    const extendedDeadlineTick = this.currentTick++ + this.minTimeoutTicks;
    let timeoutError: Error | undefined;
    for (const [requestId, pending] of this.inFlightById) {
      // While the server still replies to earlier requests, this one is queued behind them, not lost.
      if (pending.sendSequence > minRepliedSequence)
        pending.deadlineTick = Math.max(pending.deadlineTick, extendedDeadlineTick);
      if (pending.deadlineTick >= this.currentTick) continue;
      this.removeInFlight(requestId, pending);
      pending.request.onFailure((timeoutError ??= this.createNoReplyError("timeout")));
    }
    // Queued requests time out only if there are no replies at all, however long the queue is.
    if (this.queue.size > 0 && this.currentTick - this.lastReplyTick > this.timeoutTicks)
      this.failQueued(this.disconnectError ?? this.createNoReplyError("unavailable"), this.currentTick);
    this.sendQueued();
    return timeoutError !== undefined;
  }

  handleConnect(sendRequest: SendRequest): void {
    this.sendRequest = sendRequest;
    this.disconnectError = undefined;
    this.sendQueued();
  }

  /** Fails the requests in flight. Queued requests wait for the next connection until their deadline. */
  handleDisconnect(error: Error): void {
    this.sendRequest = undefined;
    this.disconnectError = error;
    for (const [requestId, pending] of this.inFlightById) {
      this.removeInFlight(requestId, pending);
      pending.request.onFailure(error);
    }
  }

  failQueued(error: Error, expiredBeforeTick = Infinity): void {
    while ((this.queue.peek()?.deadlineTick ?? Infinity) < expiredBeforeTick)
      this.dequeue().request.onFailure(error);
  }

  private createNoReplyError(code: "timeout" | "unavailable"): ShardlingError {
    return new ShardlingError(code, `NATS sent no reply within ${this.minTimeoutTicks * TICK_MS} ms`);
  }

  private sendQueued(): void {
    while (
      this.sendRequest &&
      this.queue.size > 0 &&
      this.inFlightById.size < MAX_IN_FLIGHT_COUNT &&
      this.inFlightBytes < MAX_IN_FLIGHT_BYTES
    ) {
      const pending = this.dequeue();
      pending.sendSequence = ++this.lastSendSequence;
      const requestId = pending.sendSequence.toString(36);
      this.inFlightById.set(requestId, pending);
      this.inFlightBytes += pending.request.estimatedBytes;
      pending.deadlineTick = this.currentTick + this.timeoutTicks;
      try {
        this.sendRequest(pending.request, requestId);
      } catch (error) {
        this.removeInFlight(requestId, pending);
        pending.request.onFailure(error);
      }
    }
  }

  private dequeue(): PendingRequest {
    const pending = this.queue.shift()!;
    this.queuedBytes -= pending.request.estimatedBytes;
    return pending;
  }

  private removeInFlight(requestId: string, pending: PendingRequest): void {
    this.inFlightById.delete(requestId);
    this.inFlightBytes -= pending.request.estimatedBytes;
  }
}
