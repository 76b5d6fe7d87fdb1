/**
 * Commits a batch of transactions with 1 atomic write, so that a hot entity is locked once per batch.
 *
 *   1. Lock the participants, 1 node after another in order of incarnation id. That order excludes a deadlock.
 *   2. Run the transactions on views of the locked records (batch.ts).
 *   3. Prepare: each owner applies its changes once its previous write has committed, unlocks, and returns the new record.
 *   4. Do the same with the partitions, which store the replies. They come last, so a slow round delays no other.
 *   5. Commit all records by compare-and-set, and tell the owners their revisions.
 *
 * Nothing records an intent. An owner that gets no revision finds the outcome itself (persistence/linked-write.ts), and
 * so does each partition, which then sends the replies or runs its transactions again.
 */
import { type Failure, getErrorMessage } from "../../core/errors.ts";
import { withTimeout } from "../../core/timeout.ts";
import type { EntityDefinition } from "../../entity/definition.ts";
import { findShard, getServingOwner } from "../../placement/shard-table.ts";
import type { Operation } from "../../store/store.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { TransactionFence } from "../persistence/transaction-fence.ts";
import { Batch, RUN_LIMIT_MS, type BatchEntity, type BatchMember } from "./batch.ts";
import { areKeysStillHeld, type HeldKey } from "./claims.ts";
import { LocalSession, type SessionServices } from "./local-session.ts";
import { isLockFailure, type LockRequest, type LockSession } from "./lock-session.ts";
import { RemoteSession } from "./remote-session.ts";
import type { Transaction } from "./transaction.ts";

/** For steps 3 and 4, and again for step 5. A store that fails 1 record must not hold the others for longer. */
const COMMIT_TIMEOUT_MS = 5000;
const PREPARE_STALL_MS = 1000;
const UNLOADED: Failure = { code: "unavailable", message: "a partition was unloaded" };

export type RoundServices = SessionServices & { readonly transactionFence: TransactionFence };

export interface RoundListener {
  /** `transaction` leaves the round, because `entity` could not be locked. */
  onLockMissed(transaction: Transaction, entity: EntityIdentity, failure: Failure): void;
  /** `transaction` leaves the round, and has had no effect unless it has ended. `failure` says why the round aborted. */
  onPostponed(transaction: Transaction, failure?: Failure): void;
  /** The next round may start: this one holds no more locks, or is stalled. It may be called repeatedly. */
  onYield(): void;
}

interface Participant extends BatchEntity, LockRequest {
  transactionCount: number;
  failure: Failure | undefined;
}

function createParticipant(entity: EntityIdentity): Participant {
  const { definition, idText } = entity;
  const { name: type, version } = definition;
  return {
    entity,
    type,
    idText,
    version,
    transactionCount: 0,
    view: undefined,
    changes: undefined,
    failure: undefined,
    lastTask: undefined,
  };
}

const createMap = () => new Map<string, Participant>();
const isFailure = (result: Operation[] | Failure): result is Failure => !Array.isArray(result);
const createUnavailableFailure = (message: string): Failure => ({ code: "unavailable", message });

/** Resolves once `entity` could be locked, or after `waitMs`. It holds no lock while it waits. */
export async function waitForLock(
  services: RoundServices,
  entity: EntityIdentity,
  transactionCount: number,
  waitMs: number,
) {
  const ownerId = findOwner(services, entity);
  if (ownerId === null) return createUnownedFailure(entity);
  const session = openSession(services, ownerId);
  const [result] = await session.lockEntities([{ ...createParticipant(entity), transactionCount }], waitMs);
  session.finish();
  return isLockFailure(result!) ? result : undefined;
}

const createUnownedFailure = ({ label }: EntityIdentity) =>
  createUnavailableFailure(`no node serves ${label}`);

function findOwner({ ownership: { table } }: RoundServices, { keyHash }: EntityIdentity): string | null {
  return table ? getServingOwner(findShard(table, keyHash)) : null;
}

function openSession(services: RoundServices, ownerId: string): LockSession {
  return ownerId === services.incarnationId
    ? new LocalSession(services)
    : new RemoteSession(services, ownerId);
}

export class Round {
  /** False once it has asked another node for locks. */
  isLocal = true;
  private readonly services: RoundServices;
  private readonly listener: RoundListener;
  /** Those that are still in the round. */
  private transactions: Transaction[] = [];
  private members: BatchMember<Participant>[] = [];
  private readonly participants: Participant[] = [];
  /** By type and then by id, so that a lookup builds no key. */
  private readonly participantsByType = new Map<EntityDefinition, Map<string, Participant>>();
  private readonly partitions = new Set<Transaction["partition"]>();
  private readonly sessions: { session: LockSession; participants: Participant[] }[] = [];
  private isFinished = false;

  constructor(services: RoundServices, listener: RoundListener) {
    this.services = services;
    this.listener = listener;
  }

  get transactionCount(): number {
    return this.transactions.length;
  }

  get recordCount(): number {
    return this.participants.length + this.partitions.size;
  }

  addTransaction(transaction: Transaction): void {
    transaction.hasJoinedRound = true;
    this.transactions.push(transaction);
    this.partitions.add(transaction.partition);
    const entities = transaction.plan?.entities.map((entity) => this.addParticipant(entity)) ?? [];
    this.members.push({ transaction, entities });
  }

  /** Never rejects. */
  async run(lockWaitMs: number): Promise<void> {
    let failure: Failure | undefined;
    try {
      await this.lockParticipants(lockWaitMs);
      const batch = new Batch(this.services, ({ definition, idText }) =>
        this.participantsByType.get(definition)?.get(idText),
      );
      await this.yieldQueueAfter(RUN_LIMIT_MS, batch.run(this.members));
      this.recordContention();
      const waiting = this.transactions.filter(({ phase }) => phase === "waiting");
      this.transactions = batch.executedTransactions;
      for (const transaction of waiting) this.listener.onPostponed(transaction);
      if (this.transactions.length > 0)
        failure = await this.yieldQueueAfter(PREPARE_STALL_MS, this.commit(batch));
    } catch (error) {
      failure = createUnavailableFailure(getErrorMessage(error));
    }
    this.isFinished = true;
    for (const { session } of this.sessions) session.finish();
    this.listener.onYield();
    if (failure) for (const transaction of this.transactions) this.listener.onPostponed(transaction, failure);
  }

  private async yieldQueueAfter<Result>(timeoutMs: number, step: Promise<Result>): Promise<Result> {
    const timer = this.services.runtime.setTimeout(timeoutMs, () => this.listener.onYield());
    return step.finally(() => timer.close());
  }

  private addParticipant(entity: EntityIdentity): Participant {
    const participantsById = this.participantsByType.getOrInsertComputed(entity.definition, createMap);
    let participant = participantsById.get(entity.idText);
    if (!participant) {
      participantsById.set(entity.idText, (participant = createParticipant(entity)));
      this.participants.push(participant);
    }
    participant.transactionCount++;
    return participant;
  }

  private async lockParticipants(waitMs: number): Promise<void> {
    const { services } = this;
    const participantsByOwner = Map.groupBy(this.participants, ({ entity }) => findOwner(services, entity));
    for (const item of participantsByOwner.get(null) ?? []) item.failure = createUnownedFailure(item.entity);
    if (participantsByOwner.has(null)) this.dropMembersWithoutLocks();
    for (const ownerId of [...participantsByOwner.keys()].filter((id) => id !== null).sort()) {
      const participants = participantsByOwner.get(ownerId)!.filter((item) => item.transactionCount > 0);
      if (participants.length === 0) continue;
      const session = openSession(services, ownerId);
      this.isLocal &&= ownerId === services.incarnationId;
      this.sessions.push({ session, participants });
      const results = await session.lockEntities(participants, waitMs);
      for (const [index, result] of results.entries()) {
        if (isLockFailure(result)) participants[index]!.failure = result;
        else participants[index]!.view = result;
      }
      if (results.some(isLockFailure)) this.dropMembersWithoutLocks();
    }
  }

  /** Otherwise the round would hold its locks while it waits for entities that only these transactions need. */
  private dropMembersWithoutLocks(): void {
    this.members = this.members.filter((member) => {
      const hasLocks = this.checkLocks(member);
      if (!hasLocks) for (const participant of member.entities) participant.transactionCount--;
      return hasLocks;
    });
    this.transactions = this.members.map(({ transaction }) => transaction);
  }

  private checkLocks({ transaction, entities }: BatchMember<Participant>): boolean {
    if (transaction.phase === "ended") return false;
    const missed = entities.find(({ failure }) => failure);
    if (missed) this.listener.onLockMissed(transaction, missed.entity, missed.failure!);
    return !missed;
  }

  /** All but 1 of the transactions that share an entity have queued for it, on average as long as the round's. */
  private recordContention(): void {
    const now = this.services.runtime.now();
    let totalWaitMs = 0;
    for (const transaction of this.transactions) {
      totalWaitMs += now - transaction.waitingSince;
      transaction.waitingSince = now;
    }
    const meanWaitMs = totalWaitMs / this.transactions.length;
    for (const { entity, transactionCount } of this.participants)
      if (transactionCount > 1 && meanWaitMs > 0)
        this.services.invocationObserver.recordLockWait(entity, meanWaitMs * (transactionCount - 1));
  }

  private async commit({ claims, heldKeys }: Batch): Promise<Failure | undefined> {
    const { runtime, store, transactionFence } = this.services;
    const createTimeoutFailure = () =>
      createUnavailableFailure(`a write took more than ${COMMIT_TIMEOUT_MS} ms`);
    const prepared = await withTimeout(
      runtime,
      COMMIT_TIMEOUT_MS,
      this.prepareWrites(heldKeys),
      createTimeoutFailure,
    );
    if (!Array.isArray(prepared)) return prepared;
    const operations = prepared.flat();
    for (const claim of claims.values()) operations.push({ kind: "put", ...claim });
    const committing = store.commit(operations);
    this.listener.onYield();
    const result = await withTimeout(runtime, COMMIT_TIMEOUT_MS, committing);
    if (result?.outcome !== "accepted") {
      transactionFence.forgetRevision();
      return createUnavailableFailure("the store did not confirm the commit");
    }
    let offset = 0;
    for (const [index, { session }] of this.sessions.entries())
      session.finish(result.revisions.slice(offset, (offset += prepared[index]!.length)));
    this.sessions.length = 0;
    return undefined;
  }

  /** Resolves to the operations of each session, followed by the check of the fence. */
  private async prepareWrites(heldKeys: readonly HeldKey[]): Promise<Operation[][] | Failure> {
    const fenceCheck = await this.services.transactionFence.getCheck();
    if (!this.canCommit()) return UNLOADED;
    const results = await Promise.all(
      this.sessions.map(({ session, participants }) =>
        session.prepareWrites(participants.map(({ changes }) => changes)),
      ),
    );
    if (heldKeys.length > 0 && !(await areKeysStillHeld(this.services.store, heldKeys)))
      return createUnavailableFailure("a key of a unique index was released while the transaction ran");
    if (!results.some(isFailure)) results.push(await this.preparePartitions());
    return results.find(isFailure) ?? [...(results as Operation[][]), [fenceCheck]];
  }

  /** A partition ends its transactions when it is unloaded. They will run again, so their changes must not commit. */
  private canCommit(transactions = this.transactions): boolean {
    return !this.isFinished && transactions.every(({ phase }) => phase === "executed");
  }

  private async preparePartitions(): Promise<Operation[] | Failure> {
    const groups = [...Map.groupBy(this.transactions, ({ partition }) => partition)];
    if (!this.canCommit()) return UNLOADED;
    const session = new LocalSession(this.services, {
      confirmWrite: (index) => this.canCommit(groups[index]![1]),
      onWriteStarted(index) {
        const [partition, transactions] = groups[index]!;
        for (const transaction of transactions) partition.replyAfterCommit(transaction);
      },
    });
    const participants = groups.map(([partition]) => createParticipant(partition.entity));
    this.sessions.push({ session, participants });
    const failure = (await session.lockEntities(participants, Infinity)).find(isLockFailure);
    if (failure || !this.canCommit()) return failure ?? UNLOADED;
    return session.prepareWrites(
      groups.map(([partition, transactions]) =>
        transactions.map((item) => partition.createReplyChanges(item)),
      ),
    );
  }
}
