/**
 * One admitted request to run a method, from its arrival until its reply is sent. `kind` is its origin:
 *
 *   call      a client or `ctx.call`
 *   send      another entity's outbox (`ctx.send`)
 *   poll      a live query's long poll
 *   stored    an item of the entity's own pending work, such as a timer
 *   lock      a transaction's lock, which runs no handler
 */
import type { Failure } from "../../core/errors.ts";
import type { Caller } from "../../entity/context.ts";
import type { Method } from "../../entity/definition.ts";
import { type Call, Status } from "../../proto/frames.ts";
import { parseOrigin } from "../../rpc/call-origin.ts";
import type { ReplySink } from "../../rpc/rpc-server.ts";
import type { Span } from "../../rpc/tracing.ts";
import { DEFAULT_TIMEOUT_MS, getAccountedBytes } from "../../rpc/validation.ts";
import { getTimerDueAt, type ScheduledCommand } from "../../store/records/pending-work.ts";
import type { HandlerCall } from "../handlers/handler-call.ts";
import type { StateSnapshot } from "../handlers/state-snapshot.ts";
import type { PendingWorkChange } from "../pending-work/pending-work.ts";
import type { EntityIdentity } from "./entity-identity.ts";
import type { ExtensionHost } from "./extension.ts";

export type HandlerInvocation = RemoteInvocation | StoredInvocation;
export type Invocation = HandlerInvocation | LockInvocation;

type InvocationTarget = ExtensionHost & { readonly entity: EntityIdentity };

/** The minimum that a stored invocation counts against the mailbox's byte limit. */
const STORED_INVOCATION_BYTES = 1024;
/** A send carries no creation time. One that was running at a node's death is resent right after the failover. */
const ASSUMED_SEND_AGE_MS = 1000;

/** All times are on the monotonic clock. */
abstract class InvocationBase {
  readonly activation: ExtensionHost;
  readonly entity: EntityIdentity;
  readonly method: Method;
  /** What it counts against the byte limits of the mailbox and the node. */
  readonly accountedBytes: number;
  arrivedAt: number;
  deadline: number;
  /** When it reached the head of its queue, and when its handler ended. 0 until then. */
  startedAt = 0;
  endedAt = 0;
  /** The reply, while it waits for the commit and the lease. */
  status: Status = Status.ok;
  payload = "";
  /** It was part of a write whose outcome is unknown, and no later read of the record has shown that it is absent. */
  isInDoubt = false;
  span: Span | undefined;
  /** The link of `InvocationQueue`. */
  next: Invocation | undefined;

  constructor(
    target: InvocationTarget,
    method: Method,
    accountedBytes: number,
    now: number,
    deadline: number,
  ) {
    this.activation = target;
    this.entity = target.entity;
    this.method = method;
    this.accountedBytes = accountedBytes;
    this.arrivedAt = now;
    this.deadline = deadline;
  }

  /** True if the time left is at most 5% of the time waited, up to 100 ms: the reply would probably arrive too late. */
  isNearDeadline(now: number): boolean {
    return this.deadline - now <= Math.min(100, (now - this.arrivedAt) / 20);
  }

  /** Called once, by the output gate. */
  abstract sendReply(status: Status, payload: string, tableVersion: number): void;
}

/** A call from the network. For a command, the dedup table decides whether it has already run. */
export class RemoteInvocation extends InvocationBase implements HandlerCall {
  readonly kind: "call" | "send" | "poll";
  readonly call: Call;
  private readonly sink: ReplySink;
  private isCallerRead = false;

  constructor(
    kind: RemoteInvocation["kind"],
    target: InvocationTarget,
    method: Method,
    call: Call,
    sink: ReplySink,
    now: number,
  ) {
    super(target, method, getAccountedBytes(call), now, now + call.timeoutMs);
    this.kind = kind;
    this.call = call;
    this.sink = sink;
  }

  get input(): string {
    return this.call.input;
  }

  get timeoutMs(): number {
    return this.call.timeoutMs;
  }

  get isTimeoutFinal(): boolean {
    return this.kind === "send";
  }

  get traceparent(): string {
    return this.call.traceparent;
  }

  get metadata(): string {
    return this.call.metadata;
  }

  get caller(): Caller {
    this.isCallerRead = true;
    return parseOrigin(this.call.origin);
  }

  /** For the dedup table. A reply that cannot depend on `ctx.caller` is not restricted to the call's token. */
  get callToRecord(): Call {
    const { call } = this;
    return call.idempotencyKey === "" || call.origin === "" || this.isCallerRead
      ? call
      : { ...call, origin: "" };
  }

  get isRedelivered(): boolean {
    return this.call.resent;
  }

  get depth(): number {
    return this.call.depth;
  }

  getDueAt(wallNow: number): number | undefined {
    return this.kind === "send" ? wallNow - ASSUMED_SEND_AGE_MS : undefined;
  }

  /** Before the handler of a query runs on `snapshot`. */
  startQuery(_snapshot: StateSnapshot): void {}

  sendReply(status: Status, payload: string, tableVersion: number, isCacheable = status === Status.ok): void {
    const cache = isCacheable ? this.method.cache : undefined;
    this.sink.sendReply({
      tag: this.call.tag,
      status,
      payload,
      tableVersion,
      isQuery: this.method.kind === "query",
      ttlMs: cache?.ttlMs ?? 0,
      staleMs: cache?.staleMs ?? 0,
      ageMs: 0,
    });
  }
}

/**
 * A command that an item of the record's pending work asks for. It has no caller. It takes effect once because the
 * commit that holds its effects also completes the item.
 */
export abstract class StoredInvocation extends InvocationBase implements HandlerCall {
  readonly kind = "stored";
  readonly item: ScheduledCommand;
  readonly input: string;
  readonly timeoutMs = DEFAULT_TIMEOUT_MS;
  readonly isTimeoutFinal = true;
  readonly traceparent = "";
  readonly depth = 0;
  readonly isRedelivered = true;

  /** It has no deadline while it waits: `timeoutMs` counts from `startedAt`. */
  constructor(target: InvocationTarget, method: Method, item: ScheduledCommand, now: number) {
    super(target, method, STORED_INVOCATION_BYTES + item.input.length, now, Infinity);
    this.item = item;
    this.input = item.input;
  }

  get metadata(): string | undefined {
    return this.item.kind === "inbox" ? this.item.metadata : undefined;
  }

  get caller(): Caller {
    const { item } = this;
    if (item.kind === "timer") return { kind: "timer", name: item.name };
    return item.isTimer ? { kind: "timer", name: undefined } : { kind: "reply" };
  }

  getDueAt(): number {
    const { item } = this;
    return Math.max(getTimerDueAt(item), (item.kind === "inbox" ? item.receivedAt : undefined) ?? 0);
  }

  /** False once `item` has been completed, replaced or cancelled. */
  abstract isPending(): boolean;

  /** Returns the changes that complete `item`. `failure` is undefined if the handler succeeded. */
  abstract createCompletionChanges(failure: Failure | undefined): PendingWorkChange[];
}

/** Runs like a command that ends when its transaction says so. It has no deadline of its own. */
export abstract class LockInvocation extends InvocationBase {
  readonly kind = "lock";
  readonly timeoutMs = Infinity;

  constructor(target: InvocationTarget, method: Method, now: number) {
    super(target, method, STORED_INVOCATION_BYTES, now, Infinity);
  }
}
