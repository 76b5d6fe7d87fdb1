/**
 * Runs a round's transactions on its locked entities. Each starts when the earlier ones that share an entity have ended, and
 * sees their changes. A transaction that does not fit in the round's limits is left for a later round.
 */
import type { Timer } from "../../core/runtime.ts";
import { encodeFailure } from "../../rpc/replies.ts";
import { DEFAULT_TIMEOUT_MS } from "../../rpc/validation.ts";
import { createRefusal, type HandlerResult } from "../handlers/execute-handler.ts";
import type { HandlerServices } from "../handlers/handler-call.ts";
import type { ClaimWrite } from "../persistence/change-set.ts";
import { hasRow, type HeldKey } from "./claims.ts";
import { MAX_ROUND_BYTES, MAX_ROUND_CLAIMS } from "./limits.ts";
import { appendChanges, getViewBytes, type LockedEntity } from "./record-view.ts";
import { TransactionRun } from "./transaction-run.ts";
import type { Transaction } from "./transaction.ts";

/** No transaction starts after this long, so that a round does not block the event loop. */
const START_LIMIT_MS = 100;
/** A transaction that is still running after this long runs again in a round of its own, where it delays no other. */
export const RUN_LIMIT_MS = 250;
/** Beyond this, an entity must flush its collections before the next transaction. */
const MAX_BUFFERED_BYTES = 256 * 1024;
/** For a reply's dedup entry. */
const REPLY_OVERHEAD_BYTES = 64;

export interface BatchEntity extends LockedEntity {
  /** The latest transaction that names it. */
  lastTask: Task | undefined;
}

export interface BatchMember<Entity = BatchEntity> {
  readonly transaction: Transaction;
  /** In the order of its plan. */
  readonly entities: readonly Entity[];
}

interface Task extends BatchMember {
  readonly successors: Task[];
  predecessorCount: number;
}

const isBlocked = ({ view, changes }: LockedEntity) =>
  changes !== undefined && (view!.isPurging || (view!.collections?.bufferedBytes ?? 0) > MAX_BUFFERED_BYTES);

export class Batch {
  /** Those whose changes are in the entities' views. A partition may have ended one since. */
  readonly executedTransactions: Transaction[] = [];
  readonly heldKeys: HeldKey[] = [];
  readonly claims = new Map<string, ClaimWrite>();
  private readonly services: HandlerServices;
  private readonly findHolder: (key: HeldKey) => LockedEntity | undefined;
  private readonly readyTasks: Task[] = [];
  private nextTaskIndex = 0;
  private isStarting = false;
  private unfinishedCount = 0;
  private sizeBytes = 0;
  private startDeadline = 0;
  private runLimitTimer: Timer | undefined;
  private readonly completion = Promise.withResolvers<void>();

  constructor(services: HandlerServices, findHolder: Batch["findHolder"]) {
    this.findHolder = findHolder;
    this.services = services;
  }

  /** Afterwards each transaction is "executed", "ended" or still "waiting". */
  run(members: readonly BatchMember[]): Promise<void> {
    const { runtime } = this.services;
    for (const { transaction, entities } of members) {
      const task: Task = { transaction, entities, successors: [], predecessorCount: 0 };
      for (const entity of entities) {
        if (entity.lastTask?.successors.push(task)) task.predecessorCount++;
        entity.lastTask = task;
      }
      if (task.predecessorCount === 0) this.readyTasks.push(task);
    }
    this.unfinishedCount = members.length;
    this.startDeadline = runtime.now() + START_LIMIT_MS;
    if (members.length > 1)
      this.runLimitTimer = runtime.setTimeout(RUN_LIMIT_MS, () => this.isolateRunning(members));
    this.startReadyTasks();
    return this.completion.promise;
  }

  private startReadyTasks(): void {
    if (this.isStarting) return;
    this.isStarting = true;
    while (this.nextTaskIndex < this.readyTasks.length)
      this.startTask(this.readyTasks[this.nextTaskIndex++]!);
    this.isStarting = false;
    if (this.unfinishedCount > 0) return;
    this.runLimitTimer?.close();
    this.completion.resolve();
  }

  private startTask(task: Task): void {
    const { transaction } = task;
    const { services } = this;
    if (transaction.phase !== "waiting") return this.endTask(task);
    if (transaction.result) return this.handleResult(task, transaction.result);
    const now = services.runtime.now();
    if ((now > this.startDeadline && this.nextTaskIndex > 1) || task.entities.some(isBlocked))
      return this.endTask(task);
    // Its timeout is final, so the time in the queue must not count.
    if (transaction.invocation.isTimeoutFinal) transaction.runDeadline = now + DEFAULT_TIMEOUT_MS;
    const run = new TransactionRun(services, transaction, task.entities);
    transaction.phase = "running";
    transaction.plan = undefined;
    transaction.abortRun = () => {
      transaction.abortRun = undefined;
      run.abort();
      this.endTask(task);
    };
    run.start((result) => {
      transaction.abortRun = undefined;
      transaction.phase = "waiting";
      this.handleResult(task, result, run);
    });
  }

  private handleResult(task: Task, result: HandlerResult, run?: TransactionRun): void {
    const { transaction } = task;
    const { outcome } = result;
    const isFinalTimeout = outcome === "timed-out" && transaction.invocation.isTimeoutFinal;
    // If its lock was lost, the owner may have removed a page. Only the round's commit can confirm damage.
    const isUnreadable = outcome === "read-failed" && result.error.code === "unreadable";
    if (
      outcome !== "returned" &&
      outcome !== "threw" &&
      outcome !== "denied" &&
      !isFinalTimeout &&
      !isUnreadable
    )
      transaction.partition.refuse(transaction, createRefusal(result));
    // A timeout does not depend on what it has read.
    else if (this.tryAddResult(result, isFinalTimeout ? undefined : run)) {
      transaction.result = result;
      transaction.phase = "executed";
      this.executedTransactions.push(transaction);
    }
    this.endTask(task);
  }

  /** A failed run changes nothing, but the commit still checks the records that it has read. */
  private tryAddResult(result: HandlerResult, run: TransactionRun | undefined): boolean {
    const isApplied = result.outcome === "returned";
    const claims = isApplied ? run?.claims?.writesByKey : undefined;
    let addedBytes =
      REPLY_OVERHEAD_BYTES + 2 * Buffer.byteLength(isApplied ? result.reply : encodeFailure(result.error));
    for (const draft of run?.drafts ?? []) {
      const { view, changes } = draft.locked;
      addedBytes += getViewBytes(isApplied ? draft.view : view!) - (changes ? getViewBytes(view!) : 0);
    }
    const hasClaimConflict =
      claims &&
      (this.claims.size + claims.size > MAX_ROUND_CLAIMS ||
        claims.keys().some((key) => this.claims.has(key)));
    if (
      this.executedTransactions.length > 0 &&
      (this.sizeBytes + addedBytes > MAX_ROUND_BYTES || hasClaimConflict)
    )
      return false;
    if (run?.claims) {
      const { heldKeys } = run.claims;
      if (heldKeys.some((key) => this.isReleasedInBatch(key))) return false;
      this.heldKeys.push(...heldKeys);
    }
    this.sizeBytes += addedBytes;
    for (const [key, write] of claims ?? []) this.claims.set(key, write);
    for (const draft of run?.drafts ?? []) {
      const { locked } = draft;
      locked.changes ??= [];
      if (!isApplied) continue;
      locked.view = draft.view;
      for (const changes of draft.changes) appendChanges(locked.changes, changes);
    }
    return true;
  }

  private isReleasedInBatch(key: HeldKey): boolean {
    const holder = this.findHolder(key);
    return holder?.changes !== undefined && !hasRow(holder.view!, key.row);
  }

  private endTask({ successors }: Task): void {
    this.unfinishedCount--;
    for (const successor of successors)
      if (--successor.predecessorCount === 0) this.readyTasks.push(successor);
    this.startReadyTasks();
  }

  private isolateRunning(members: readonly BatchMember[]): void {
    this.startDeadline = -Infinity;
    for (const { transaction } of members) {
      if (transaction.phase !== "running") continue;
      transaction.phase = "waiting";
      transaction.isIsolated = true;
      transaction.abortRun!();
    }
  }
}
