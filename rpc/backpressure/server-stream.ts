/**
 * The server end of a frame stream. It keeps 1 `CallerFlow` per caller, counts its held calls and unsent replies
 * against the server's budget, and stops reading when they are too many.
 */
import { ENTITY_CALLER_PREFIX } from "../../core/ids.ts";
import type { Runtime } from "../../core/runtime.ts";
import type { Call, Frame, Reply } from "../../proto/frames.ts";
import { type ControlFields, FrameStream } from "../../transport/frame-stream.ts";
import type { MemoryBudget, Reader } from "../../transport/memory-budget.ts";
import type { MessageStream } from "../../transport/network.ts";
import type { ReplyQueue } from "../../transport/reply-scheduler.ts";
import type { ReplySink } from "../replies.ts";
import { MAX_FIELD_LENGTH } from "../validation.ts";
import { CallerFlow, type FlowTransport } from "./caller-flow.ts";

/** Above the SDK's window of 16 MiB plus its backlog, because a paused stream delays every caller on it, and its pings. */
const PAUSE_BYTES = 96 * 1024 * 1024;
/** Applies instead while the budget is full. */
const MIN_PAUSE_BYTES = 1024 * 1024;
/** Idle flows are kept up to this count, since they hold the size estimates. */
const MIN_SWEEP_FLOW_COUNT = 1024;

export interface ServerStreamListener {
  onCall(call: Call, sink: ReplySink, now: number): void;
  onTableRequest(): void;
  onClose(): void;
}

export class ServerStream implements FlowTransport, Reader {
  readonly frames: FrameStream;
  lastProgressAt = 0;
  private readonly runtime: Runtime;
  private readonly budget: MemoryBudget;
  private readonly messageStream: MessageStream;
  private readonly listener: ServerStreamListener;
  private readonly flowsByCaller = new Map<string, CallerFlow>();
  private readonly flowsWithHeldCalls = new Set<CallerFlow>();
  private sweepFlowCount = MIN_SWEEP_FLOW_COUNT;
  private heldBytes = 0;
  /** What it has added to `budget`. */
  private accountedBytes = 0;
  private isPaused = false;
  private isClosed = false;

  constructor(
    runtime: Runtime,
    budget: MemoryBudget,
    messageStream: MessageStream,
    listener: ServerStreamListener,
  ) {
    this.runtime = runtime;
    this.budget = budget;
    this.messageStream = messageStream;
    this.listener = listener;
    this.frames = new FrameStream(runtime, () => messageStream, {
      onFrame: (frame) => this.handleFrame(frame),
      onFlush: () => this.handleFlush(),
      onClose: () => this.release(),
    });
    budget.addReader(this);
  }

  get unsentBytes(): number {
    return this.frames.unsentReplyBytes;
  }

  sendControl(fields: ControlFields): void {
    this.frames.sendControl(fields);
  }

  disconnect(reason?: string): void {
    this.frames.close(reason);
    this.release();
  }

  startCall(call: Call, sink: ReplySink, now: number): void {
    this.listener.onCall(call, sink, now);
  }

  sendReply(reply: Reply, queue: ReplyQueue): void {
    if (this.unsentBytes === 0) this.lastProgressAt = this.runtime.now();
    this.frames.sendReply(reply, queue);
    this.updateUsage();
  }

  onHeldBytesChanged(flow: CallerFlow, deltaBytes: number): void {
    this.heldBytes += deltaBytes;
    if (flow.window.hasHeldCalls) this.flowsWithHeldCalls.add(flow);
    else this.flowsWithHeldCalls.delete(flow);
    this.updateUsage();
  }

  private handleFrame({ calls, wantTable }: Frame): void {
    if (wantTable) this.listener.onTableRequest();
    const now = this.runtime.now();
    let caller: string | undefined;
    let flow: CallerFlow | undefined;
    for (const call of calls) {
      if (call.caller !== caller) flow = this.getFlow((caller = call.caller));
      flow!.handleCall(call, now);
    }
  }

  private handleFlush(): void {
    this.lastProgressAt = this.runtime.now();
    this.updateUsage();
    for (const flow of this.flowsWithHeldCalls) flow.window.startHeldCalls();
  }

  /** All outboxes share 1 flow, as do all invalid caller ids. */
  private getFlow(caller: string): CallerFlow {
    const { flowsByCaller } = this;
    const key = caller.startsWith(ENTITY_CALLER_PREFIX) || caller.length > MAX_FIELD_LENGTH ? "" : caller;
    const existing = flowsByCaller.get(key);
    if (existing) return existing;
    if (flowsByCaller.size >= this.sweepFlowCount) {
      for (const [otherKey, flow] of flowsByCaller) if (flow.isIdle) flowsByCaller.delete(otherKey);
      this.sweepFlowCount = Math.max(MIN_SWEEP_FLOW_COUNT, 2 * flowsByCaller.size);
    }
    return flowsByCaller.getOrInsert(key, new CallerFlow(this.runtime, this.budget, this));
  }

  private updateUsage(): void {
    if (this.isClosed) return;
    const sizeBytes = this.heldBytes + this.unsentBytes;
    this.budget.add(sizeBytes - this.accountedBytes);
    this.accountedBytes = sizeBytes;
    const shouldPause = sizeBytes > MIN_PAUSE_BYTES && (sizeBytes > PAUSE_BYTES || this.budget.isFull);
    if (shouldPause === this.isPaused) return;
    this.isPaused = shouldPause;
    if (shouldPause) this.messageStream.pause();
    else this.messageStream.resume();
  }

  /** The held calls are dropped. Their client resends them, as it does every call on a lost stream. */
  private release(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    for (const flow of this.flowsWithHeldCalls) flow.window.takeHeldCalls();
    this.budget.add(-this.accountedBytes);
    this.budget.removeReader(this);
    this.listener.onClose();
  }
}
