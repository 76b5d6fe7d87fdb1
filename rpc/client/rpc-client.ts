/**
 * Drives each call to exactly 1 outcome: the entity's reply, a failure, a timeout or a cancellation.
 *
 * Every attempt of a call carries the same (caller, sequence), so the entity can deduplicate retries. Once an attempt
 * is lost, the call's outcome is unknown until the entity replies: a refusal of a later attempt says nothing about the
 * earlier one.
 *
 * `FlowControl` decides when a queued call is sent, and `RetryPolicy` whether and when it is sent again.
 */
import { createError, type Failure, getErrorMessage, ShardlingError } from "../../core/errors.ts";
import { hashFnv1a } from "../../core/fnv1a.ts";
import type { Runtime } from "../../core/runtime.ts";
import type { CallOptions } from "../../entity/reference.ts";
import { type Call, type Reply, Status } from "../../proto/frames.ts";
import { AbortListeners } from "../abort-listeners.ts";
import { type CallTarget, createCall, formatCallLabel } from "../calls.ts";
import { createOverloadFailure, decodeFailure, isRetryableStatus } from "../replies.ts";
import type { CallSender } from "../routing/call-sender.ts";
import { endSpan, isTracingEnabled, startSpan } from "../tracing.ts";
import { getTransactionTarget } from "../transaction-target.ts";
import { DeadlineQueue } from "../../core/deadline-queue.ts";
import { DEFAULT_WINDOW_BYTES, FlowControl } from "./flow-control.ts";
import { LastWriteTable } from "./last-write-table.ts";
import { PendingCall } from "./pending-call.ts";
import { RetryPolicy } from "./retry-policy.ts";
import { SendQueueTable } from "./send-queue-table.ts";

export interface RpcCallOptions extends Omit<CallOptions, "metadata"> {
  encodedMetadata?: string;
  /** See rpc/call-origin.ts. Only routers and nodes set it. */
  origin?: string;
  /** The watch cursor, if the call is a live query's poll. */
  since?: string;
  traceparent?: string;
}

export interface RpcClientOptions {
  /** The `ctx.call` nesting depth of this client's calls. Default: 0. */
  depth?: number;
  /** The limit on bytes in flight. `Infinity` also disables the limits per entity. Default: 16 MiB. */
  windowBytes?: number;
}

export class RpcClient {
  private readonly runtime: Runtime;
  private readonly defaultTimeoutMs: number;
  private readonly depth: number;
  private readonly callerId: string;
  private readonly queues: SendQueueTable<PendingCall>;
  private readonly flowControl: FlowControl;
  private readonly retryPolicy: RetryPolicy;
  private readonly deadlines: DeadlineQueue<PendingCall>;
  private readonly lastWrites = new LastWriteTable();
  private readonly abortListeners = new AbortListeners<PendingCall>((pending, reason) =>
    this.failCall(pending, createCancelledFailure(pending.call, reason)),
  );
  private lastSequence = 0;
  /** Set by `close`. Resolves when no call is pending. */
  private drained: PromiseWithResolvers<void> | undefined;

  constructor(
    runtime: Runtime,
    sender: CallSender,
    defaultTimeoutMs: number,
    { depth = 0, windowBytes = DEFAULT_WINDOW_BYTES }: RpcClientOptions = {},
  ) {
    this.runtime = runtime;
    this.defaultTimeoutMs = defaultTimeoutMs;
    this.depth = depth;
    this.callerId = runtime.createUniqueId();
    this.queues = new SendQueueTable(hashFnv1a(this.callerId));
    this.flowControl = new FlowControl(runtime, sender, windowBytes);
    this.retryPolicy = new RetryPolicy(runtime);
    this.deadlines = new DeadlineQueue(runtime, (pending) => this.handleDeadline(pending));
  }

  /** The arguments must already be validated. `decodeResult` converts the reply's payload to the result. */
  call(
    target: CallTarget,
    method: string,
    input: string,
    {
      idempotencyKey = "",
      timeoutMs = this.defaultTimeoutMs,
      signal,
      // The option `caller` is the end user. On the wire that is `user`, and `caller` is this client's id.
      caller: user = "",
      encodedMetadata = "",
      origin = "",
      since = "",
      traceparent = "",
    }: RpcCallOptions,
    decodeResult: (payload: string) => unknown,
  ): Promise<unknown> {
    const call = createCall(target, method, input, this.callerId, ++this.lastSequence);
    call.idempotencyKey = idempotencyKey;
    call.user = user;
    call.metadata = encodedMetadata;
    call.origin = origin;
    call.since = since;
    call.depth = this.depth;
    call.traceparent = traceparent;
    const isTraced = traceparent !== "" || (since === "" && isTracingEnabled());
    const span = isTraced ? startSpan(call, "call") : undefined;
    const result = this.startCall(call, timeoutMs, signal, decodeResult);
    if (span) {
      result.then(
        () => endSpan(span, undefined),
        (error: ShardlingError) => endSpan(span, error.code),
      );
    }
    // A derived promise, so that an unhandled rejection is reported, and in the async context of the calling code.
    return result.then();
  }

  /** Returns the entity on which to `call` the transaction `name`. Throws if that is not a valid name. */
  getTransactionTarget(name: string, idempotencyKey: string | undefined): CallTarget {
    return getTransactionTarget(name, idempotencyKey || this.callerId);
  }

  /** Resends the pending calls at a throttled rate. Call it when a connection opens after an outage. */
  resumeAfterOutage(): void {
    this.flowControl.resumeAfterOutage(this.queues.toArray());
  }

  /** Rejects new calls, and resolves when the pending calls have settled. */
  async close(): Promise<void> {
    this.drained ??= Promise.withResolvers();
    if (this.queues.size === 0) this.drained.resolve();
    await this.drained.promise;
    this.flowControl.close();
    this.deadlines.close();
  }

  handleReply(pending: PendingCall, { status, payload, isQuery }: Reply): void {
    const { queue } = pending;
    this.flowControl.completeAttempt(pending);
    if (isRetryableStatus(status)) {
      if (status === Status.lost) pending.call.resent = true;
      pending.lastRetryableError = payload;
      return this.flowControl.pauseQueue(queue, this.retryPolicy.getUnavailableDelayMs(pending));
    }
    if (status === Status.refused) return this.handleRefusal(pending, payload);
    this.retryPolicy.recordEntityReply();
    queue.delayEstimator?.recordDequeue(this.runtime.now());
    if (!isQuery) this.lastWrites.recordWrite(pending.call.type, queue.hash, this.runtime.now());
    this.removeCall(pending);
    try {
      if (status === Status.ok) pending.resolve(pending.decodeResult(payload));
      else pending.reject(createError(decodeFailure(payload)));
    } catch (error) {
      const message = `cannot decode the reply of ${formatCallLabel(pending.call)}: ${getErrorMessage(error)}`;
      pending.reject(new ShardlingError("internal", message, { applied: "unknown" }));
    }
  }

  private startCall(
    call: Call,
    timeoutMs: number,
    signal: AbortSignal | undefined,
    decodeResult: (payload: string) => unknown,
  ): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (this.drained) throw new ShardlingError("cancelled", "the client is closed");
      if (signal?.aborted) throw createError(createCancelledFailure(call, signal.reason));
      const memoryLimitMessage = this.flowControl.getMemoryLimitMessage();
      if (memoryLimitMessage) return this.shedCall(memoryLimitMessage, reject);

      const queue = this.queues.getOrCreate(call);
      const now = this.runtime.now();
      if (queue.delayEstimator?.wouldMissDeadline(queue.size, timeoutMs, now)) {
        const message = `${formatCallLabel(call)} would exceed timeoutMs (${timeoutMs}) behind the ${queue.size} calls that this client has queued for the entity`;
        return this.shedCall(message, reject);
      }
      call.writeAgeMs = this.lastWrites.getWriteAgeMs(queue.hash, now);
      const deadline = now + timeoutMs;
      const pending = new PendingCall(this, queue, call, deadline, timeoutMs, decodeResult, resolve, reject);
      this.deadlines.add(pending, now);
      if (signal) this.abortListeners.add((pending.signal = signal), pending);
      this.flowControl.enqueueCall(pending, now);
    });
  }

  /** Rejects from a timer: a retry loop over immediate rejections would starve the I/O that delivers replies. */
  private shedCall(message: string, reject: (error: unknown) => void): void {
    this.runtime.setTimeout(1, () => reject(createError(createOverloadFailure(message))));
  }

  private handleRefusal(pending: PendingCall, payload: string): void {
    const failure = decodeFailure(payload);
    const action = this.retryPolicy.decideOnRefusal(pending, failure);
    if (action.kind === "retry") {
      pending.lastRetryableError = payload;
      // This delay replaces that of a pause in progress.
      pending.queue.cancelPause();
    }
    if (action.kind !== "fail") this.flowControl.pauseQueue(pending.queue, action.delayMs);
    if (action.kind !== "retry") this.failCall(pending, failure);
  }

  private handleDeadline(pending: PendingCall): void {
    const { call, timeoutMs, lastRetryableError } = pending;
    const detail = lastRetryableError && `; ${decodeFailure(lastRetryableError).message}`;
    this.failCall(pending, {
      code: lastRetryableError && pending.state !== "in-flight" ? "unavailable" : "timeout",
      message: `${formatCallLabel(call)} received no reply within ${timeoutMs} ms${detail}`,
    });
  }

  /** Rejects a call that has no reply from its entity. */
  private failCall(pending: PendingCall, failure: Failure): void {
    const isInFlight = pending.state === "in-flight";
    if (isInFlight || pending.call.resent) failure.applied = "unknown";
    if (isInFlight) this.flowControl.completeAttempt(pending);
    if (failure.applied === "unknown")
      this.lastWrites.recordWrite(pending.call.type, pending.queue.hash, this.runtime.now());
    this.removeCall(pending);
    pending.reject(createError(failure));
  }

  private removeCall(pending: PendingCall): void {
    const { queue } = pending;
    pending.state = "settled";
    this.deadlines.remove(pending);
    if (pending.signal) this.abortListeners.remove(pending.signal, pending);
    this.flowControl.dequeueCall(pending);
    if (queue.size === 0) {
      this.queues.remove(queue);
      if (this.queues.size === 0) this.drained?.resolve();
    }
    this.flowControl.scheduleQueue(queue);
  }
}

function createCancelledFailure(call: Call, cause: unknown): Failure {
  return { code: "cancelled", message: `${formatCallLabel(call)} was cancelled`, cause };
}
