/**
 * The transactions that 1 partition has accepted. Its dedup table found each to be new, and does not have their replies
 * yet. So a duplicate waits here for the original, and a send for the earlier sends of its sender.
 */
import { type Reply, Status } from "../../proto/frames.ts";
import { createRetryReply, encodeFailure } from "../../rpc/replies.ts";
import { DedupEntry, getEntryName } from "../../store/records/dedup-entry.ts";
import type { Activation } from "../activation/activation.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { ActivationExtension } from "../activation/extension.ts";
import type { RemoteInvocation } from "../activation/invocation.ts";
import type { Mailbox } from "../activation/mailbox.ts";
import type { DedupLookup } from "../dedup/dedup-table.ts";
import { encodeStoredReply } from "../dedup/stored-reply.ts";
import { getFailureStatus } from "../handlers/handler-errors.ts";
import type { HandlerServices } from "../handlers/handler-call.ts";
import type { ChangeSet } from "../persistence/change-set.ts";
import { Transaction, type TransactionPartition } from "./transaction.ts";

const UNLOADED_REPLY = createRetryReply("the transaction's partition was unloaded");

export interface TransactionScheduler {
  start(transaction: Transaction): void;
  end(transaction: Transaction): void;
}

interface Slot {
  /** It is cleared at the end: a Map's obsolete tables keep deleted values alive until a full garbage collection. */
  transaction: Transaction | undefined;
  readonly waiters: RemoteInvocation[];
}

interface CallerState {
  /** It is retained, since a spill may move it out of the record before the replies are added. */
  readonly entry: DedupEntry;
  readonly slots: Map<number, Slot>;
}

const getSlotKey = ({ kind, call }: RemoteInvocation) =>
  kind === "send" || call.idempotencyKey !== "" ? 0 : call.sequence;

export class Partition implements ActivationExtension, TransactionPartition {
  private readonly services: Pick<HandlerServices, "runtime">;
  private readonly scheduler: TransactionScheduler;
  private readonly activation: Activation;
  /** By the name of their dedup entry. */
  private readonly callers = new Map<string, CallerState>();
  private readonly unstartedTransactions: Transaction[] = [];
  /** It counts the accepted invocations, so the activation keeps it while there are any. */
  private mailbox!: Mailbox;

  constructor(services: Partition["services"], scheduler: TransactionScheduler, activation: Activation) {
    this.services = services;
    this.scheduler = scheduler;
    this.activation = activation;
  }

  get entity(): EntityIdentity {
    return this.activation.entity;
  }

  get isBusy(): boolean {
    return this.callers.size > 0;
  }

  /** `invocation` is the head of the command queue. Returns false if it stays there, and `lookup` decides its reply. */
  tryAccept(invocation: RemoteInvocation, lookup: DedupLookup, mailbox: Mailbox): boolean {
    const slot = this.callers.get(getEntryName(invocation.call))?.slots.get(getSlotKey(invocation));
    if (lookup.kind !== "new" && !(slot && lookup.kind === "out-of-order")) return false;
    this.mailbox = mailbox;
    mailbox.commands.shift();
    if (slot) slot.waiters.push(invocation);
    else this.startTransaction(invocation, []);
    return true;
  }

  createReplyChanges({ invocation, result }: Transaction): ChangeSet {
    if (result!.outcome === "returned") {
      invocation.status = Status.ok;
      invocation.payload = result!.reply;
    } else {
      const isRefusal = result!.outcome === "denied" || result!.outcome === "read-failed";
      invocation.status = isRefusal ? Status.refused : getFailureStatus(result!.error);
      invocation.payload = encodeFailure(result!.error);
    }
    // With a state, the record is no tombstone, whose retired pages would each need a wakeup.
    if (invocation.status === Status.refused) return { state: "{}" };
    const { entry } = this.callers.get(getEntryName(invocation.call))!;
    const wallNow = this.services.runtime.wallNow();
    return {
      state: "{}",
      reply: { call: invocation.callToRecord, text: encodeStoredReply(invocation), wallNow, entry },
    };
  }

  replyAfterCommit(transaction: Transaction): void {
    this.activation.committer!.waitForCommit(transaction.invocation);
    this.endTransaction(transaction);
  }

  refuse(transaction: Transaction, refusal: Reply): void {
    if (transaction.phase === "ended") return;
    this.endTransaction(transaction);
    this.mailbox.refuse(transaction.invocation, refusal);
    this.activation.advance();
  }

  /** No accepted transaction has been applied, and none will be. After a write conflict, they are looked up again. */
  onUnloaded(): void {
    const slots = [...this.callers.values()].flatMap((caller) => [...caller.slots.values()]);
    this.callers.clear();
    // All of them first, since aborting a run starts the next one.
    for (const { transaction } of slots) transaction!.phase = "ended";
    for (const { transaction } of slots) this.scheduler.end(transaction!);
    for (const invocation of slots.flatMap(({ transaction, waiters }) => [
      transaction!.invocation,
      ...waiters,
    ])) {
      if (this.activation.isLoading) this.mailbox.commands.push(invocation);
      else this.mailbox.refuse(invocation, UNLOADED_REPLY);
    }
  }

  private startTransaction(invocation: RemoteInvocation, waiters: RemoteInvocation[]): void {
    const name = getEntryName(invocation.call);
    let caller = this.callers.get(name);
    if (!caller) {
      const entry = this.activation.committer!.record.dedupTable.findEntry(
        name,
        this.services.runtime.wallNow(),
      );
      this.callers.set(name, (caller = { entry: entry ?? new DedupEntry(name), slots: new Map() }));
    }
    invocation.isInDoubt = false;
    const transaction = new Transaction(invocation, this);
    caller.slots.set(getSlotKey(invocation), { transaction, waiters });
    this.unstartedTransactions.push(transaction);
    // A transaction may be refused as it starts, which starts its next waiter. That must not recurse.
    if (this.unstartedTransactions.length > 1) return;
    for (const unstarted of this.unstartedTransactions)
      if (unstarted.phase !== "ended") this.scheduler.start(unstarted);
    this.unstartedTransactions.length = 0;
  }

  private endTransaction(transaction: Transaction): void {
    const { invocation } = transaction;
    const name = getEntryName(invocation.call);
    const { slots } = this.callers.get(name)!;
    const slot = slots.get(getSlotKey(invocation))!;
    const { waiters } = slot;
    slot.transaction = undefined;
    slots.delete(getSlotKey(invocation));
    if (slots.size === 0) this.callers.delete(name);
    this.scheduler.end(transaction);
    for (let waiter = waiters.shift(); waiter; waiter = waiters.shift()) {
      const { dedupTable } = this.activation.committer!.record;
      if (dedupTable.lookupCall(waiter.call, this.services.runtime.wallNow()).kind === "new")
        return this.startTransaction(waiter, waiters);
      this.mailbox.commands.push(waiter);
    }
  }
}
