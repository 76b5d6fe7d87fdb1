import type { Call, Reply } from "../../proto/frames.ts";
import type { CallAttempt } from "../routing/call-sender.ts";
import type { CallState, SendQueue, SendQueueEntry } from "./send-queue.ts";

interface ReplyHandler {
  handleReply(pending: PendingCall, reply: Reply): void;
}

/** A call whose promise has not settled. It is also its own attempt, send queue entry and deadline queue entry. */
export class PendingCall implements CallAttempt, SendQueueEntry<PendingCall> {
  private readonly replyHandler: ReplyHandler;
  readonly queue: SendQueue<PendingCall>;
  readonly call: Call;
  readonly deadline: number;
  readonly timeoutMs: number;
  readonly decodeResult: (payload: string) => unknown;
  readonly resolve: (value: unknown) => void;
  readonly reject: (error: unknown) => void;
  state: CallState = "queued";
  /** The encoded failure of the last attempt that was retried, or "". */
  lastRetryableError = "";
  signal: AbortSignal | undefined;
  previous: PendingCall | undefined;
  next: PendingCall | undefined;
  enqueueIndex = 0;
  heapIndex = -1;

  constructor(
    replyHandler: ReplyHandler,
    queue: SendQueue<PendingCall>,
    call: Call,
    deadline: number,
    timeoutMs: number,
    decodeResult: (payload: string) => unknown,
    resolve: (value: unknown) => void,
    reject: (error: unknown) => void,
  ) {
    this.replyHandler = replyHandler;
    this.queue = queue;
    this.call = call;
    this.deadline = deadline;
    this.timeoutMs = timeoutMs;
    this.decodeResult = decodeResult;
    this.resolve = resolve;
    this.reject = reject;
  }

  onReply(reply: Reply): void {
    if (this.state !== "settled") this.replyHandler.handleReply(this, reply);
  }
}
