/**
 * Groups the transactions of this node's partitions into rounds. Each queue has 1 round at a time that holds locks, and the
 * next round takes what has arrived meanwhile. So rounds grow with the load, whichever entities are hot.
 *
 * Nearly all transactions use the main queue. One that misses a lock is parked until that entity is free, and holds no
 * lock meanwhile, so a stuck entity delays only the transactions that name it. One that fails repeatedly uses the retry
 * queue, whose rounds wait longer. There are only these 2, since many small rounds would form a convoy on the hot entities.
 */
import { type Failure, toShardlingError } from "../../core/errors.ts";
import { getBackoffMs } from "../../core/jitter.ts";
import { iterateAttempts } from "../../core/retry.ts";
import { sleep, yieldToEventLoop } from "../../core/runtime.ts";
import type { Method } from "../../entity/definition.ts";
import { DeadlineQueue } from "../../core/deadline-queue.ts";
import { createRefusedReply } from "../../rpc/replies.ts";
import type { Activation } from "../activation/activation.ts";
import type { TransactionHooks } from "../activation/command-processor.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { LockInvocation, RemoteInvocation } from "../activation/invocation.ts";
import type { Mailbox } from "../activation/mailbox.ts";
import type { DedupLookup } from "../dedup/dedup-table.ts";
import { createRefusal, executeHandler, type HandlerResult } from "../handlers/execute-handler.ts";
import { EMPTY_SNAPSHOT } from "../handlers/state-snapshot.ts";
import type { Committer } from "../persistence/committer.ts";
import type { EntityLock } from "./entity-lock.ts";
import { MAX_ROUND_BYTES, MAX_ROUND_RECORDS } from "./limits.ts";
import { Partition, type TransactionScheduler } from "./partition.ts";
import { createPlanMethod } from "./plan.ts";
import { Round, type RoundServices, waitForLock } from "./round.ts";
import { RoundSizer } from "./round-sizer.ts";
import { TransactionQueue } from "./transaction-queue.ts";
import { createSizeFailure } from "./transaction-run.ts";
import { type Transaction, TransactionCall } from "./transaction.ts";

/** It doubles with each lock that a transaction has missed, so that a busy entity does not starve it. */
const LOCK_WAIT_MS = 250;
const MAX_LOCK_WAIT_MS = 30_000;
/** A transaction moves to the retry queue after this many missed locks and aborts. */
const MAX_MAIN_QUEUE_FAILURES = 2;
/** The cause of repeated aborts may be 1 participant, which must not keep failing the rounds of other transactions. */
const MAX_SHARED_ABORTS = 4;
const RETRY_BACKOFF = { initialDelayMs: 10, maxDelayMs: 250 };

export class TransactionCoordinator implements TransactionHooks, TransactionScheduler {
  /** They include this coordinator. */
  readonly services: RoundServices;
  private readonly mainQueue = new TransactionQueue();
  private readonly retryQueue = new TransactionQueue();
  /** By the key of the entity that they wait for. */
  private readonly parkedByEntity = new Map<string, TransactionQueue>();
  private readonly deadlines: DeadlineQueue<Transaction>;
  private readonly roundSizer: RoundSizer;
  private readonly planMethods = new WeakMap<Method, Method>();
  /** It outlives a `Transaction`, since a partition that reloads its record creates new ones. */
  private readonly abortCounts = new WeakMap<RemoteInvocation, number>();

  constructor(services: Omit<RoundServices, "transactions">) {
    this.services = { ...services, transactions: this };
    this.roundSizer = new RoundSizer(services.runtime);
    this.deadlines = new DeadlineQueue(services.runtime, (transaction) => this.handleDeadline(transaction));
  }

  tryAccept(invocation: RemoteInvocation, lookup: DedupLookup, mailbox: Mailbox): boolean {
    const activation = invocation.activation as Activation;
    const partition =
      activation.findExtension(Partition) ??
      activation.getOrAddExtension(Partition, () => new Partition(this.services, this, activation));
    return partition.tryAccept(invocation, lookup, mailbox);
  }

  grantLock(lock: LockInvocation, committer: Committer, mailbox: Mailbox, resumeCommands: () => void): void {
    (lock as EntityLock).acquire(committer, mailbox, resumeCommands);
  }

  start(transaction: Transaction): void {
    try {
      this.services.store.checkAtomicCommits?.();
    } catch (error) {
      const { code, message } = toShardlingError(error);
      return this.refuse(transaction, { code, message: `${transaction.label} cannot run: ${message}` });
    }
    transaction.abortCount = this.abortCounts.get(transaction.invocation) ?? 0;
    this.schedule(transaction);
  }

  end(transaction: Transaction): void {
    transaction.phase = "ended";
    transaction.invocation.endedAt = transaction.invocation.startedAt;
    this.deadlines.remove(transaction);
    transaction.abortRun?.();
  }

  /** Every partition must have been unloaded. */
  close(): void {
    this.deadlines.close();
  }

  /** Plans `transaction` unless it has a plan, and queues it. With `busyEntity`, it is parked first. */
  private schedule(transaction: Transaction, busyEntity?: EntityIdentity): void {
    const { runtime, interceptor } = this.services;
    const now = runtime.now();
    this.deadlines.remove(transaction);
    transaction.phase = "waiting";
    if (now >= transaction.deadline) return this.handleDeadline(transaction);
    if (!transaction.plan && !transaction.result) return this.planTransaction(transaction);
    this.deadlines.add(transaction, now);
    const queue = busyEntity
      ? this.parkedByEntity.getOrInsertComputed(busyEntity.key, () => new TransactionQueue())
      : this.selectQueue(transaction);
    queue.push(transaction);
    if (queue.isProcessed) return;
    queue.isProcessed = true;
    interceptor.runAsNode(
      () => void (busyEntity ? this.waitForEntity(queue, busyEntity) : this.runRounds(queue)),
    );
  }

  private selectQueue({ isIsolated, abortCount, missedLockCount }: Transaction): TransactionQueue {
    if (isIsolated || abortCount >= MAX_SHARED_ABORTS) return new TransactionQueue();
    return abortCount + missedLockCount < MAX_MAIN_QUEUE_FAILURES ? this.mainQueue : this.retryQueue;
  }

  private planTransaction(transaction: Transaction): void {
    const { services } = this;
    const { invocation, entity } = transaction;
    const method = this.planMethods.getOrInsertComputed(invocation.method, (planned) =>
      createPlanMethod(services.activations, planned),
    );
    const call = new TransactionCall(transaction, entity, method, invocation.input);
    const onResult = (result: HandlerResult) => {
      if (transaction.phase === "ended") return;
      if (result.outcome === "returned") transaction.plan = call.plan;
      // A round stores the failure, like that of a command, which also fences off the earlier attempts.
      else if (result.outcome === "threw") transaction.result = result;
      else return transaction.partition.refuse(transaction, createRefusal(result));
      this.schedule(transaction);
    };
    transaction.phase = "planning";
    const handler = executeHandler(services, call, EMPTY_SNAPSHOT, services.runtime.wallNow());
    if (handler.outcome === "pending") handler.onResult = onResult;
    else onResult(handler);
  }

  private async waitForEntity(parked: TransactionQueue, entity: EntityIdentity): Promise<void> {
    const { services } = this;
    for await (const _ of iterateAttempts(services.runtime, RETRY_BACKOFF)) {
      const oldest = parked.peek();
      if (!oldest) break;
      const failure = await waitForLock(services, entity, parked.size, this.limitWait(Infinity, oldest));
      // A round reports a failure that is final.
      if (!failure || failure.code === "unreadable" || failure.code === "too_large") break;
      oldest.waitReason = failure;
    }
    this.parkedByEntity.delete(entity.key);
    for (let transaction = parked.peek(); transaction; transaction = parked.peek()) {
      parked.shift();
      this.schedule(transaction);
    }
  }

  private async runRounds(queue: TransactionQueue): Promise<void> {
    const { runtime } = this.services;
    for (;;) {
      // The other calls of this event-loop iteration join the round.
      await yieldToEventLoop(runtime);
      const oldest = queue.peek();
      if (!oldest) break;
      const { abortCount, missedLockCount } = oldest;
      const { initialDelayMs, maxDelayMs } = RETRY_BACKOFF;
      const retryCount = abortCount + missedLockCount - MAX_MAIN_QUEUE_FAILURES;
      if (retryCount > 0) await sleep(runtime, getBackoffMs(runtime, retryCount, initialDelayMs, maxDelayMs));
      const waitMs =
        queue === this.mainQueue ? LOCK_WAIT_MS : this.limitWait(LOCK_WAIT_MS * 2 ** missedLockCount, oldest);
      await this.roundSizer.measureRound(() => this.startRound(queue, waitMs));
    }
    queue.isProcessed = false;
  }

  private limitWait(waitMs: number, { deadline }: Transaction): number {
    return Math.min(waitMs, MAX_LOCK_WAIT_MS, Math.max(LOCK_WAIT_MS, deadline - this.services.runtime.now()));
  }

  /** Resolves when the next round may start. */
  private startRound(queue: TransactionQueue, lockWaitMs: number): Promise<Round> {
    const { promise, resolve } = Promise.withResolvers<Round>();
    const round: Round = new Round(this.services, {
      onLockMissed: (transaction, entity, failure) => this.handleMissedLock(transaction, entity, failure),
      onPostponed: (transaction, failure) => {
        if (failure) this.abortCounts.set(transaction.invocation, ++transaction.abortCount);
        if (transaction.phase === "ended") return;
        transaction.waitReason = failure ?? transaction.waitReason;
        if (transaction.phase === "executed") transaction.result = undefined;
        this.schedule(transaction);
      },
      onYield: () => resolve(round),
    });
    const maxCount = this.roundSizer.getLimit(queue.size);
    for (let next = queue.peek(); next && round.transactionCount < maxCount; next = queue.peek()) {
      if (round.recordCount + (next.plan?.entities.length ?? 0) >= MAX_ROUND_RECORDS) break;
      queue.shift();
      round.addTransaction(next);
    }
    void round.run(lockWaitMs);
    return promise;
  }

  private handleMissedLock(transaction: Transaction, entity: EntityIdentity, failure: Failure): void {
    if (failure.code === "unreadable") return this.refuse(transaction, failure);
    if (failure.code === "too_large") {
      if (transaction.isIsolated) {
        transaction.result = {
          outcome: "threw",
          error: createSizeFailure(transaction, `over ${MAX_ROUND_BYTES}`),
        };
        transaction.plan = undefined;
      }
      transaction.isIsolated = true;
      return this.schedule(transaction);
    }
    transaction.waitReason = failure;
    transaction.missedLockCount++;
    this.schedule(transaction, entity);
  }

  /** Running code has a timer of its own, and an executed transaction can no longer leave its round. */
  private handleDeadline(transaction: Transaction): void {
    if (transaction.phase !== "waiting") return;
    const { label, waitReason, invocation } = transaction;
    const reason = waitReason ? `: ${waitReason.message}` : "";
    const message = `${label} was still waiting at its deadline (timeoutMs ${invocation.timeoutMs})${reason}`;
    this.refuse(transaction, {
      code: waitReason?.code === "unavailable" ? "unavailable" : "timeout",
      message,
    });
  }

  private refuse(transaction: Transaction, failure: Failure): void {
    transaction.partition.refuse(transaction, createRefusedReply(failure));
  }
}
