/**
 * Runs one entity's commands, 1 at a time and in order:
 *
 *   duplicate check ──▶ executeHandler ──▶ ChangeSet ──▶ Committer.commit ──▶ reply
 *          └── a duplicate: the stored reply ─────────────────┘
 */
import { type Failure, isUnreadableError, ShardlingError } from "../../core/errors.ts";
import { type Call, Status } from "../../proto/frames.ts";
import { encodeFailure } from "../../rpc/replies.ts";
import { getEntryName } from "../../store/records/dedup-entry.ts";
import { isSendResult } from "../../store/records/pending-work.ts";
import type { Store } from "../../store/store.ts";
import type { DedupLookup } from "../dedup/dedup-table.ts";
import { fetchOverflowEntries } from "../dedup/overflow.ts";
import { encodeStoredReply, getDedupReply } from "../dedup/stored-reply.ts";
import {
  createRefusal,
  executeHandler,
  type HandlerResult,
  type PendingHandler,
  type ReturnedResult,
} from "../handlers/execute-handler.ts";
import type { HandlerServices } from "../handlers/handler-call.ts";
import { getFailureStatus } from "../handlers/handler-errors.ts";
import { checkClaims } from "../indexes/claim-check.ts";
import { getQuotaError } from "../pending-work/quota.ts";
import type { ChangeSet } from "../persistence/change-set.ts";
import type { Committer } from "../persistence/committer.ts";
import { reportReadFailure } from "../persistence/read-failure.ts";
import type {
  HandlerInvocation,
  Invocation,
  LockInvocation,
  RemoteInvocation,
  StoredInvocation,
} from "./invocation.ts";
import type { Mailbox } from "./mailbox.ts";

const MAX_PREFETCHED_COMMANDS = 256;

export interface TransactionHooks {
  /** `invocation` is the head of the command queue. Returns false if it stays there, and `lookup` decides its reply. */
  tryAccept(invocation: RemoteInvocation, lookup: DedupLookup, mailbox: Mailbox): boolean;
  /** No other command runs until `resumeCommands` is called. */
  grantLock(lock: LockInvocation, committer: Committer, mailbox: Mailbox, resumeCommands: () => void): void;
}

export interface CommandServices extends HandlerServices {
  readonly store: Store;
  readonly transactions: TransactionHooks;
}

type ProcessorState =
  | { phase: "ready" }
  /** An asynchronous handler has not ended yet or, without `handler`, unique keys are being checked or a lock is held. */
  | { phase: "running"; invocation: Invocation; handler?: PendingHandler }
  /** The next command needs dedup entries that are stored outside the record. */
  | { phase: "fetching" }
  | { phase: "record-full" }
  | { phase: "purging" }
  | { phase: "stopped" };

const READY: ProcessorState = { phase: "ready" };
const RECORD_FULL: ProcessorState = { phase: "record-full" };

/**
 * An earlier attempt of this call may have a write in flight, from this owner or a previous one. So the call writes
 * the record even if it changes nothing: the new revision makes that write conflict.
 */
const requiresRecordWrite = (call: Call) => call.resent || call.idempotencyKey !== "";

export class CommandProcessor {
  private readonly services: CommandServices;
  private readonly mailbox: Mailbox;
  private readonly committer: Committer;
  private readonly activation: { advance(): void };
  private state: ProcessorState = READY;

  /** It calls `activation.advance` whenever asynchronous work has ended. */
  constructor(
    services: CommandServices,
    mailbox: Mailbox,
    committer: Committer,
    activation: { advance(): void },
  ) {
    this.services = services;
    this.mailbox = mailbox;
    this.committer = committer;
    this.activation = activation;
  }

  get canRunNext(): boolean {
    return this.state.phase === "ready" && this.mailbox.commands.head !== undefined;
  }

  get runningInvocation(): Invocation | undefined {
    return this.state.phase === "running" ? this.state.invocation : undefined;
  }

  /** If the record is full, reclaims space, and resumes once there is some. Collections flush by themselves. */
  resumeIfPossible(): void {
    if (this.state.phase === "purging" && this.committer.record.purgePhase !== "erasing") this.state = READY;
    if (this.state.phase !== "record-full") return;
    const { record } = this.committer;
    if (record.dedupTable.isFull) this.committer.reclaimDedupSpace?.();
    if (!record.isFull || !this.mailbox.commands.head) this.state = READY;
  }

  /** `invocation` is the head of the command queue, and stays there if it has to wait. */
  run(invocation: Invocation): void {
    if (this.committer.record.purgePhase === "erasing") return void (this.state = { phase: "purging" });
    const wallNow = this.services.runtime.wallNow();
    if (invocation.kind === "stored") this.runStored(invocation, wallNow);
    else if (invocation.kind === "lock") this.grantLock(invocation);
    else this.runRemote(invocation, wallNow);
  }

  /** Starts no more commands. Returns the one that it aborted, if any, which has no reply yet. */
  stop(reason: string): Invocation | undefined {
    const { state } = this;
    this.state = { phase: "stopped" };
    if (state.phase !== "running") return undefined;
    state.invocation.endedAt = this.services.runtime.now();
    state.handler?.abort(new ShardlingError("cancelled", `the command was aborted: ${reason}`));
    return state.invocation;
  }

  private grantLock(invocation: LockInvocation): void {
    if (this.committer.record.isFull) return void (this.state = RECORD_FULL);
    this.mailbox.commands.shift();
    const running = (this.state = { phase: "running", invocation });
    this.services.transactions.grantLock(invocation, this.committer, this.mailbox, () => {
      if (this.state !== running) return;
      this.state = READY;
      this.activation.advance();
    });
  }

  private runStored(invocation: StoredInvocation, wallNow: number): void {
    if (this.committer.record.isCollectionBufferFull) return void (this.state = RECORD_FULL);
    this.mailbox.commands.shift();
    invocation.deadline = invocation.startedAt + invocation.timeoutMs;
    if (!invocation.isPending()) return this.committer.waitForCommit(invocation);
    const { item } = invocation;
    // An operator's replay of a dead letter does run, and may create the entity.
    if (this.committer.record.state !== undefined || !isSendResult(item))
      return this.execute(invocation, wallNow);
    const error = `the result of a send or task arrived after ${invocation.entity.label} was deleted`;
    this.services.entityLog.write(
      "warn",
      invocation.entity,
      { method: item.method, error },
      "an inbox message has become a dead letter",
    );
    this.committer.commit(
      {
        pendingWork: [
          { kind: "remove", item },
          { kind: "add-dead-letter", item, error, at: wallNow },
        ],
      },
      invocation,
    );
  }

  private runRemote(invocation: RemoteInvocation, wallNow: number): void {
    const { dedupTable, purgePhase } = this.committer.record;
    const lookup = dedupTable.lookupCall(invocation.call, wallNow);
    if (lookup.kind === "fetch") return void this.fetchDedupEntries(invocation, lookup.entryName, wallNow);
    if (
      invocation.method.transaction &&
      this.services.transactions.tryAccept(invocation, lookup, this.mailbox)
    )
      return;
    if (lookup.kind === "new") {
      invocation.isInDoubt = false;
      if (this.committer.record.isFull) return void (this.state = RECORD_FULL);
      this.mailbox.commands.shift();
      return this.execute(invocation, wallNow);
    }
    this.mailbox.commands.shift();
    ({ status: invocation.status, payload: invocation.payload } = getDedupReply(lookup, invocation));
    // A write would store the id again, and the purge marker already fences off the earlier attempts.
    const isFenced = purgePhase === "done" && "reply" in lookup;
    if (requiresRecordWrite(invocation.call) && !isFenced) this.committer.commit({}, invocation);
    else this.committer.waitForCommit(invocation);
  }

  private execute(invocation: HandlerInvocation, wallNow: number): void {
    const handler = executeHandler(this.services, invocation, this.committer.record, wallNow);
    if (handler.outcome !== "pending") return this.handleResult(invocation, handler, wallNow);
    this.state = { phase: "running", invocation, handler };
    handler.onResult = (result) => {
      this.state = READY;
      this.handleResult(invocation, result, wallNow);
      this.activation.advance();
    };
  }

  private handleResult(invocation: HandlerInvocation, result: HandlerResult, wallNow: number): void {
    if (result.outcome !== "quarantined") invocation.endedAt = this.services.runtime.now();
    if (result.outcome === "returned") {
      const { changes } = result;
      if (changes.claimRequests) return void this.waitForClaimCheck(invocation, result, wallNow);
      const { pendingWork } = this.committer.record;
      const quotaError = changes.pendingWork && getQuotaError(pendingWork, changes.pendingWork, invocation);
      if (quotaError) return this.commitFailure(invocation, quotaError, wallNow);
      invocation.status = Status.ok;
      invocation.payload = result.reply;
      this.commitInvocation(invocation, changes, undefined, wallNow);
    } else if (result.outcome === "threw" || (result.outcome === "timed-out" && invocation.isTimeoutFinal)) {
      this.commitFailure(invocation, result.error, wallNow);
    } else if (result.outcome === "denied") {
      // It is not stored, but its write must still fence off that of an earlier attempt.
      this.commitFailure(invocation, result.error, wallNow, Status.refused);
    } else {
      this.mailbox.refuse(invocation, createRefusal(result));
    }
  }

  private async waitForClaimCheck(
    invocation: HandlerInvocation,
    result: ReturnedResult,
    wallNow: number,
  ): Promise<void> {
    const running = (this.state = { phase: "running", invocation });
    const checkedResult = await checkClaims(this.services, invocation, this.committer.record, result);
    if (this.state !== running) return;
    this.state = READY;
    this.handleResult(invocation, checkedResult, wallNow);
    this.activation.advance();
  }

  private commitFailure(
    invocation: HandlerInvocation,
    error: Failure,
    wallNow: number,
    status = getFailureStatus(error),
  ): void {
    invocation.status = status;
    invocation.payload = encodeFailure(error);
    this.commitInvocation(invocation, {}, error, wallNow);
  }

  /** Adds the dedup entry or the completion of the stored item to the handler's `changes`, so that both commit atomically. */
  private commitInvocation(
    invocation: HandlerInvocation,
    changes: ChangeSet,
    failure: Failure | undefined,
    wallNow: number,
  ): void {
    if (invocation.kind === "stored") {
      // Before the handler's own changes, so that it can schedule a timer of the same name again.
      changes.pendingWork = [...invocation.createCompletionChanges(failure), ...(changes.pendingWork ?? [])];
    } else if (
      changes.state === undefined &&
      !changes.pendingWork &&
      !changes.collections &&
      !changes.indexRows &&
      !changes.purgePhase &&
      !requiresRecordWrite(invocation.call)
    ) {
      return this.committer.waitForCommit(invocation);
    } else if (invocation.status !== Status.refused) {
      changes.reply = { call: invocation.callToRecord, text: encodeStoredReply(invocation), wallNow };
    }
    this.committer.commit(changes, invocation);
  }

  /** Also prefetches for the queued commands, so that a busy entity does not need 1 round trip for each. */
  private async fetchDedupEntries(
    firstInvocation: Invocation,
    entryName: string,
    wallNow: number,
  ): Promise<void> {
    const { services, mailbox } = this;
    const { dedupTable } = this.committer.record;
    const fetching = (this.state = { phase: "fetching" });
    const entryNames = new Set([entryName]);
    let queued: Invocation | undefined = firstInvocation;
    for (let count = 0; queued && count < MAX_PREFETCHED_COMMANDS; count++, queued = queued.next) {
      if (queued.kind === "stored" || queued.kind === "lock") continue;
      const name = getEntryName(queued.call);
      if (dedupTable.findEntry(name, wallNow) === undefined) entryNames.add(name);
    }
    const failure = await fetchOverflowEntries(services, firstInvocation.entity, this.committer.record, [
      ...entryNames,
    ]).catch((error: unknown) => ({
      refusal: reportReadFailure(services.entityLog, firstInvocation.entity, error),
      isDamage: isUnreadableError(error),
    }));
    if (this.state !== fetching) return;
    if (failure && !failure.isDamage)
      for (const invocation of mailbox.commands.takeAll()) mailbox.refuse(invocation, failure.refusal);
    else if (failure && mailbox.commands.head === firstInvocation)
      mailbox.refuse(mailbox.commands.shift()!, failure.refusal);
    this.state = READY;
    this.activation.advance();
  }
}
