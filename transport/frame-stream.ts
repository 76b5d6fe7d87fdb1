import { Queue } from "../core/collections/queue.ts";
import { getErrorMessage } from "../core/errors.ts";
import type { Runtime } from "../core/runtime.ts";
import { decodeFrame, encodeFrame } from "../proto/frame-codec.ts";
import { type Call, estimateCallSize, type Frame, type Reply } from "../proto/frames.ts";
import type { MessageListener, MessageStream } from "./network.ts";
import { type ReplyQueue, ReplyScheduler } from "./reply-scheduler.ts";

const TARGET_FRAME_BYTES = 256 * 1024;
const SMALL_FRAME_ROWS = 32;
const TARGET_FRAME_ROWS = 86;
const MAX_FRAME_ROWS = 1024;
/** The calls in flight take this many frames. With all of them in 1, each process would idle while another handled it. */
const PIPELINE_DEPTH = 3;

/** The fields of a frame other than its calls and replies. */
export type ControlFields = Partial<Omit<Frame, "calls" | "replies">>;

export interface FrameListener {
  onFrame(frame: Frame): void;
  /** Called when the previous write has completed and the next, if any, has begun. */
  onFlush?(): void;
  onClose(reason: string): void;
}

/**
 * Batches calls and replies into frames, without a timer. A frame is written on the next tick, unless it is small and
 * other calls are in flight: more calls are then likely, so it waits for the end of the event-loop iteration. Only 1
 * write is outstanding at a time, and whatever is queued during it shares the next frame.
 */
export class FrameStream implements MessageListener {
  private readonly runtime: Runtime;
  private readonly listener: FrameListener;
  private readonly stream: MessageStream;
  private readonly queuedCalls = new Queue<Call>();
  private readonly queuedReplies = new ReplyScheduler();
  private queuedControlFields: ControlFields | undefined;
  /** The size of the replies in the outstanding write. */
  private writingReplyBytes = 0;
  /** Calls sent or received on this stream that have no reply yet. */
  private inFlightCount = 0;
  /** A flush is scheduled, or the last write has not completed. */
  private isWriting = false;
  private isClosed = false;

  constructor(
    runtime: Runtime,
    openStream: (listener: MessageListener) => MessageStream,
    listener: FrameListener,
  ) {
    this.runtime = runtime;
    this.listener = listener;
    this.stream = openStream(this);
  }

  get unsentReplyBytes(): number {
    return this.queuedReplies.sizeBytes + this.writingReplyBytes;
  }

  sendCall(call: Call): void {
    this.queuedCalls.push(call);
    this.inFlightCount++;
    this.scheduleFlush();
  }

  /** `queue` identifies the reply's caller. */
  sendReply(reply: Reply, queue: ReplyQueue): void {
    if (this.isClosed) return;
    this.queuedReplies.push(reply, queue);
    this.inFlightCount--;
    this.scheduleFlush();
  }

  /** Sets `fields` on the next frame, which is sent even if it is otherwise empty. */
  sendControl(fields: ControlFields): void {
    this.queuedControlFields = { ...this.queuedControlFields, ...fields };
    this.scheduleFlush();
  }

  close(reason?: string): void {
    this.markClosed();
    this.stream.close(reason);
  }

  onMessage(message: Uint8Array): void {
    let frame: Frame;
    try {
      frame = decodeFrame(message);
    } catch (error) {
      this.close();
      return this.listener.onClose(`the peer sent a malformed frame (${getErrorMessage(error)})`);
    }
    this.inFlightCount += frame.calls.length - frame.replies.length;
    // On a slow network a ping is queued behind large frames, so each large frame is acknowledged like a ping.
    if (frame.ping || (frame.calls.length > 0 && message.length > TARGET_FRAME_BYTES / 4))
      this.sendControl({});
    this.listener.onFrame(frame);
  }

  onClose(reason: string): void {
    this.markClosed();
    this.listener.onClose(reason);
  }

  /** Calls in flight keep this object reachable, so it frees the queued replies now. */
  private markClosed(): void {
    this.isClosed = true;
    this.queuedReplies.take(Infinity, Infinity);
  }

  private get hasQueuedData(): boolean {
    return this.queuedCalls.size > 0 || this.queuedReplies.size > 0 || this.queuedControlFields !== undefined;
  }

  private scheduleFlush(): void {
    if (this.isWriting) return;
    this.isWriting = true;
    this.runtime.nextTick(this.flushUnlessSmall);
  }

  private readonly flushUnlessSmall = (): void => {
    const { queuedCalls, queuedReplies } = this;
    if (this.inFlightCount > queuedCalls.size && queuedCalls.size + queuedReplies.size < SMALL_FRAME_ROWS)
      return this.runtime.setImmediate(this.flush);
    this.flush();
  };

  private readonly flush = (): void => {
    const pipelinedRowCount = (this.inFlightCount + this.queuedReplies.size) / PIPELINE_DEPTH;
    const maxRows = Math.min(Math.max(TARGET_FRAME_ROWS, pipelinedRowCount), MAX_FRAME_ROWS);
    this.isWriting = !this.isClosed && this.hasQueuedData;
    this.writingReplyBytes = 0;
    if (this.isWriting) this.stream.write(encodeFrame(this.dequeueFrame(maxRows)), this.flush);
    this.listener.onFlush?.();
  };

  private dequeueFrame(maxRows: number): Partial<Frame> {
    const calls: Call[] = [];
    const queuedBytes = this.queuedReplies.sizeBytes;
    const replies = this.queuedReplies.take(maxRows, TARGET_FRAME_BYTES);
    let frameBytes = (this.writingReplyBytes = queuedBytes - this.queuedReplies.sizeBytes);
    while (this.queuedCalls.size > 0 && frameBytes < TARGET_FRAME_BYTES && calls.length < maxRows) {
      const call = this.queuedCalls.shift()!;
      frameBytes += estimateCallSize(call);
      calls.push(call);
    }
    const frame = { calls, replies, ...this.queuedControlFields };
    this.queuedControlFields = undefined;
    return frame;
  }
}
