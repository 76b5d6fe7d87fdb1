import type { Lease } from "../../cluster/membership/lease.ts";
import type { Reply, Status } from "../../proto/frames.ts";
import { createUnknownOutcomeReply } from "../../rpc/replies.ts";
import { endSpanWithReply, startSpan } from "../../rpc/tracing.ts";
import type { MemoryAccount } from "../node/memory-budget.ts";
import type { Invocation } from "./invocation.ts";

/** Called once each for every invocation that enters a mailbox. */
export interface InvocationObserver {
  recordArrival(invocation: Invocation): void;
  recordReply(invocation: Invocation, status: Status): void;
}

/**
 * Every reply to an invocation passes here. One that reveals state is sent only while this incarnation's lease is
 * valid: eviction is final, so a lease that is valid now proves that no other node owned the entity when it was computed.
 */
export class OutputGate {
  /** Counts every registered invocation whose reply has not been sent. */
  readonly account: MemoryAccount;
  private readonly lease: Pick<Lease, "isValid">;
  private readonly observer: InvocationObserver;
  /** Their replies wait for the next lease renewal. */
  private gatedInvocations: Invocation[] = [];
  private nextRenewal: PromiseWithResolvers<void> | undefined;
  private isClosed = false;

  constructor(lease: Pick<Lease, "isValid">, observer: InvocationObserver, account: MemoryAccount) {
    this.account = account;
    this.lease = lease;
    this.observer = observer;
  }

  get isOpen(): boolean {
    return this.lease.isValid();
  }

  /** Resolves once the lease has been seen valid, or has ended, which aborts every activation. */
  async waitForValidLease(): Promise<void> {
    while (!this.isOpen && !this.isClosed) await (this.nextRenewal ??= Promise.withResolvers()).promise;
  }

  register(invocation: Invocation): void {
    this.account.usedBytes += invocation.accountedBytes;
    this.observer.recordArrival(invocation);
    if (invocation.kind !== "stored" && invocation.kind !== "lock" && invocation.traceparent !== "")
      invocation.span = startSpan(invocation.call, "handle");
  }

  /** The state that the invocation read or wrote must be committed. */
  sendReply(invocation: Invocation): void {
    if (this.lease.isValid()) this.send(invocation, invocation.status, invocation.payload, 0);
    else if (!this.isClosed) this.gatedInvocations.push(invocation);
    else {
      const message = `the node of ${invocation.entity.label} left the cluster before it could reply`;
      this.sendRefusal(invocation, createUnknownOutcomeReply(message));
    }
  }

  /** A refusal reveals no state, so it needs no lease. */
  sendRefusal(invocation: Invocation, { status, payload, tableVersion }: Reply): void {
    this.send(invocation, status, payload, tableVersion);
  }

  /** Call it after each lease renewal. */
  flush(): void {
    const { gatedInvocations, nextRenewal } = this;
    this.gatedInvocations = [];
    this.nextRenewal = undefined;
    for (const invocation of gatedInvocations) this.sendReply(invocation);
    nextRenewal?.resolve();
  }

  /** The lease must have ended. */
  close(): void {
    this.isClosed = true;
    this.flush();
  }

  private send(invocation: Invocation, status: Status, payload: string, tableVersion: number): void {
    this.account.usedBytes -= invocation.accountedBytes;
    this.observer.recordReply(invocation, status);
    if (invocation.span) endSpanWithReply(invocation.span, { status, payload });
    invocation.sendReply(status, payload, tableVersion);
  }
}
