import { ENTITY_CALLER_PREFIX } from "../../core/ids.ts";
import type { Runtime } from "../../core/runtime.ts";
import { type Call, type Reply, Status } from "../../proto/frames.ts";
import type { MemoryBudget } from "../../transport/memory-budget.ts";
import { ReplyQueue } from "../../transport/reply-scheduler.ts";
import { formatCallLabel } from "../calls.ts";
import { INITIAL_CURSOR } from "../live-queries/cursor.ts";
import { createRefusedReply, createUnknownOutcomeReply, type ReplySink } from "../replies.ts";
import { getAccountedBytes } from "../validation.ts";
import { CallWindow, type CallWindowOwner, MethodWindow } from "./call-window.ts";
import { getDiscardReason, isBacklogged } from "./reply-limits.ts";

/** The stream that carries a flow. */
export interface FlowTransport {
  startCall(call: Call, sink: ReplySink, now: number): void;
  sendReply(reply: Reply, queue: ReplyQueue): void;
  onHeldBytesChanged(flow: CallerFlow, deltaBytes: number): void;
}

/** The window is the sink of its calls, so a reply finds its window without any state per call. */
class MethodSink extends MethodWindow implements ReplySink {
  private readonly flow: CallerFlow;

  constructor(flow: CallerFlow) {
    super();
    this.flow = flow;
  }

  sendReply(reply: Reply): void {
    const hasResult = reply.status === Status.ok || reply.status === Status.failed;
    const resultBytes = hasResult ? reply.payload.length : undefined;
    this.flow.sendReply(reply);
    this.flow.window.completeCall(this, resultBytes);
  }
}

/** A long poll may wait for 20 s, so it would block a window. An outbox has its own flow control. */
const bypassesWindow = ({ since, caller }: Call) =>
  (since !== "" && since !== INITIAL_CURSOR) || caller.startsWith(ENTITY_CALLER_PREFIX);

/** The calls and replies of 1 caller on 1 stream. A router's stream to a node has a flow for each of its clients. */
export class CallerFlow implements CallWindowOwner<Call, MethodSink>, ReplySink {
  readonly window: CallWindow<Call, MethodSink>;
  private readonly runtime: Runtime;
  private readonly budget: MemoryBudget;
  private readonly transport: FlowTransport;
  private readonly replyQueue = new ReplyQueue();
  private pendingCount = 0;

  constructor(runtime: Runtime, budget: MemoryBudget, transport: FlowTransport) {
    this.runtime = runtime;
    this.budget = budget;
    this.transport = transport;
    this.window = new CallWindow(runtime, this);
  }

  get isIdle(): boolean {
    return this.pendingCount === 0 && this.replyQueue.sizeBytes === 0;
  }

  handleCall(call: Call, now: number): void {
    this.pendingCount++;
    const sink = bypassesWindow(call) ? this : this.window.admitOrHold(call);
    if (sink) this.transport.startCall(call, sink, now);
    else this.transport.onHeldBytesChanged(this, getAccountedBytes(call));
  }

  /** After a discarded reply the client resends the call, and the entity's dedup table supplies the result. */
  sendReply(reply: Reply): void {
    const { replyQueue } = this;
    this.pendingCount--;
    const discardReason = getDiscardReason(this.budget, replyQueue.sizeBytes, reply.payload.length);
    this.transport.sendReply(
      discardReason ? { ...createUnknownOutcomeReply(discardReason), tag: reply.tag } : reply,
      replyQueue,
    );
  }

  isBacklogged(): boolean {
    return isBacklogged(this.budget, this.replyQueue.sizeBytes);
  }

  createMethodWindow(): MethodSink {
    return new MethodSink(this);
  }

  startHeldCall(call: Call, sink: MethodSink, heldMs: number): void {
    this.transport.onHeldBytesChanged(this, -getAccountedBytes(call));
    if (heldMs < call.timeoutMs) {
      call.timeoutMs -= Math.floor(heldMs);
      return this.transport.startCall(call, sink, this.runtime.now());
    }
    const message = `${formatCallLabel(call)} was still queued behind this client's earlier calls at its deadline (timeoutMs ${call.timeoutMs})`;
    sink.sendReply({ ...createRefusedReply({ code: "timeout", message }), tag: call.tag });
  }
}
