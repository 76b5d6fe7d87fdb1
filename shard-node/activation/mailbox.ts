import type { Reply } from "../../proto/frames.ts";
import { createOverloadFailure, createRefusedReply, createUnknownOutcomeReply } from "../../rpc/replies.ts";
import { InvocationQueue } from "./invocation-queue.ts";
import type { Invocation } from "./invocation.ts";
import type { OutputGate } from "./output-gate.ts";
import type { Scheduler } from "./scheduler.ts";

const MAX_PENDING_COUNT = 10_000;
const MAX_PENDING_BYTES = 16 * 1024 * 1024;
const BUSY_MAILBOX_SHARE = 0.75;

export interface MailboxServices {
  readonly outputGate: OutputGate;
  readonly scheduler: Scheduler;
}

/** Queues one entity's invocations, sheds load, and counts each invocation until it has a reply. */
export class Mailbox {
  readonly commands = new InvocationQueue();
  readonly queries = new InvocationQueue();
  /** Invocations that are queued, running or waiting for a commit. */
  pendingCount = 0;
  /** Set while the queries that arrive must wait for the write in flight. */
  private heldQueries: Invocation[] | undefined;
  private pendingBytes = 0;
  private readonly services: MailboxServices;

  constructor(services: MailboxServices) {
    this.services = services;
  }

  /** Queues the invocation, or refuses it with `refusal` if that is given, or with `overloaded`. */
  add(invocation: Invocation, refusal: Reply | undefined): void {
    const queue = invocation.method.kind === "query" ? this.queries : this.commands;
    // A lock is for calls that have been admitted, and that free their memory only if they can proceed.
    const overloadReason =
      refusal || invocation.kind === "lock" ? undefined : this.getOverloadReason(invocation, queue);
    this.services.outputGate.register(invocation);
    this.pendingCount++;
    this.pendingBytes += invocation.accountedBytes;
    if (refusal) this.refuse(invocation, refusal);
    else if (overloadReason)
      this.refuse(invocation, createRefusedReply(createOverloadFailure(overloadReason)));
    else if (this.heldQueries && queue === this.queries) this.heldQueries.push(invocation);
    else queue.push(invocation);
  }

  /** The queries that are already queued may run before the write, since they arrived before it. */
  holdQueries(): void {
    this.heldQueries = [];
  }

  releaseQueries(): void {
    if (!this.heldQueries) return;
    for (const invocation of this.heldQueries) this.queries.push(invocation);
    this.heldQueries = undefined;
  }

  /** Sends the invocation's own reply. The state that it read or wrote must be committed. */
  reply(invocation: Invocation): void {
    this.remove(invocation);
    this.services.outputGate.sendReply(invocation);
  }

  /** An invocation that is in doubt gets an unknown outcome instead of `refusal`, since it may have been applied. */
  refuse(invocation: Invocation, refusal: Reply): void {
    this.remove(invocation);
    this.services.outputGate.sendRefusal(
      invocation,
      invocation.isInDoubt
        ? createUnknownOutcomeReply(`the outcome of a write of ${invocation.entity.label} is unknown`)
        : refusal,
    );
  }

  refuseQueued(refusal: Reply): void {
    for (const invocation of this.heldQueries?.splice(0) ?? []) this.refuse(invocation, refusal);
    for (const invocation of [...this.commands.takeAll(), ...this.queries.takeAll()])
      this.refuse(invocation, refusal);
  }

  /** Refusing a call that would expire in the queue keeps goodput up. The longest queue sheds first. */
  private getOverloadReason(invocation: Invocation, queue: InvocationQueue): string | undefined {
    const { outputGate, scheduler } = this.services;
    const { entity, timeoutMs, arrivedAt } = invocation;
    if (this.pendingCount >= MAX_PENDING_COUNT || this.pendingBytes > MAX_PENDING_BYTES) {
      const usage = `${this.pendingCount} of ${MAX_PENDING_COUNT} calls, ${this.pendingBytes} of ${MAX_PENDING_BYTES} bytes`;
      return `the mailbox of ${entity.label} is full (${usage})`;
    }
    const { usedBytes, limitBytes } = outputGate.account;
    // The last quarter is for entities with an empty mailbox, so that a few slow entities cannot exclude all others.
    if (usedBytes > (this.pendingCount > 0 ? BUSY_MAILBOX_SHARE : 1) * limitBytes)
      return `the node's pending calls use ${usedBytes} bytes, and their share of maxMemoryBytes is ${limitBytes}`;
    if (queue.delayEstimator?.wouldMissDeadline(queue.size, timeoutMs, arrivedAt))
      return `${entity.label} has ${queue.size} queued calls, more than it can run within timeoutMs (${timeoutMs})`;
    if (scheduler.wouldMissDeadline(queue.size, timeoutMs, arrivedAt))
      return `the node has more queued calls than it can run within timeoutMs (${timeoutMs})`;
    return undefined;
  }

  private remove(invocation: Invocation): void {
    this.pendingCount--;
    this.pendingBytes -= invocation.accountedBytes;
  }
}
