import { type Failure, toShardlingError } from "../../core/errors.ts";
import { quote } from "../../core/text.ts";
import { decodeFailure } from "../../rpc/replies.ts";
import type { Operation, Revision } from "../../store/store.ts";
import { Activation } from "../activation/activation.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import { type AdmissionServices, getOrCreateActivation } from "../node/admission.ts";
import type { ChangeSet } from "../persistence/change-set.ts";
import type { OutcomeCallback } from "../persistence/linked-write.ts";
import { EntityLock, type LockListener } from "./entity-lock.ts";
import type { LockRequest, LockResult, LockSession } from "./lock-session.ts";
import type { RecordView } from "./record-view.ts";

/** Another round normally ends soon, so a request waits this many times as long for it as for a command. */
const LOCKED_WAIT_FACTOR = 4;
const FINISHED: Failure = { code: "unavailable", message: "the transaction's locks have been released" };

export type SessionServices = AdmissionServices & {
  readonly invocationObserver: { recordLockWait(entity: EntityIdentity, waitMs: number): void };
};

/** Its `index` is that of the request. */
export interface WriteObserver {
  confirmWrite(index: number): boolean;
  onWriteStarted(index: number): void;
}

const createBusyFailure = ({ label }: EntityIdentity): Failure => ({
  code: "timeout",
  message: `${label} was busy with other commands or transactions`,
});

/** A round's locks on the entities of this node. The round's coordinator may be this node or another. */
export class LocalSession implements LockSession, LockListener {
  private readonly services: SessionServices;
  private readonly observer: WriteObserver | undefined;
  private requests: readonly LockRequest[] = [];
  private readonly locks: (EntityLock | undefined)[] = [];
  private readonly results: LockResult[] = [];
  /** By request: the position of its operation. */
  private readonly operationIndexes: number[] = [];
  private readonly operations: Operation[] = [];
  /** Of the locks, and later of the operations. */
  private pendingCount = 0;
  /** When `prepareWrites` returned. A write that starts later has waited for an earlier one. */
  private preparedAt: number | undefined;
  private onLocked: (() => void) | undefined;
  private onPrepared: ((result: Operation[] | Failure) => void) | undefined;
  private failure: Failure | undefined;
  /** By operation. Undefined once the session has finished. */
  private outcomeCallbacks: OutcomeCallback[] | undefined = [];

  constructor(services: SessionServices, observer?: WriteObserver) {
    this.services = services;
    this.observer = observer;
  }

  lockEntities(requests: readonly LockRequest[], waitMs: number): Promise<LockResult[]> {
    const { runtime } = this.services;
    const now = runtime.now();
    this.requests = requests;
    this.pendingCount = requests.length;
    for (const [index, request] of requests.entries()) {
      const failure = this.enqueueLock(request, index, now, waitMs);
      if (failure) this.recordResult(index, failure);
    }
    if (this.pendingCount === 0) return Promise.resolve(this.results);
    return new Promise((resolve) => {
      const cancelAfter = (timeoutMs: number, isForAll: boolean) =>
        timeoutMs < Infinity
          ? runtime.setTimeout(timeoutMs, () => this.cancelQueuedLocks(isForAll))
          : undefined;
      const timers = [cancelAfter(waitMs, false), cancelAfter(LOCKED_WAIT_FACTOR * waitMs, true)];
      this.onLocked = () => {
        for (const timer of timers) timer?.close();
        resolve(this.results);
      };
    });
  }

  prepareWrites(changes: readonly (readonly ChangeSet[] | undefined)[]): Promise<Operation[] | Failure> {
    const { promise, resolve } = Promise.withResolvers<Operation[] | Failure>();
    this.onPrepared = resolve;
    for (const lock of this.locks) if (lock && !changes[lock.index]) lock.release();
    for (const [index, changeSets] of changes.entries())
      this.operationIndexes[index] = changeSets ? this.pendingCount++ : -1;
    if (this.pendingCount === 0) resolve([]);
    for (const [index, changeSets] of changes.entries()) {
      const lock = this.locks[index];
      if (changeSets && lock?.phase === "granted") lock.linkWrite(changeSets);
      else if (changeSets) this.fail(this.failure ?? FINISHED);
    }
    this.preparedAt = this.services.runtime.now();
    return promise;
  }

  finish(revisions?: readonly Revision[]): void {
    const { outcomeCallbacks } = this;
    this.outcomeCallbacks = undefined;
    if (!revisions) this.fail(FINISHED);
    outcomeCallbacks?.forEach((onOutcome, position) => onOutcome(revisions?.[position]));
  }

  onGranted(lock: EntityLock, view: RecordView): void {
    // A lock that is granted before `lockEntities` returns has waited for no other.
    if (this.onLocked) this.recordWait(lock, lock.startedAt - lock.arrivedAt);
    this.recordResult(lock.index, view);
  }

  onLost({ index }: EntityLock, failure: Failure): void {
    if (!this.results[index]) this.recordResult(index, failure);
    else if (this.onPrepared) this.fail(failure);
    else this.failure ??= failure;
  }

  confirmWrite({ index }: EntityLock): boolean {
    const isConfirmed = this.observer?.confirmWrite(index) ?? true;
    if (!isConfirmed) this.fail(FINISHED);
    return isConfirmed;
  }

  onWriteStarted(lock: EntityLock): void {
    lock.endedAt = lock.startedAt;
    if (this.preparedAt !== undefined) this.recordWait(lock, this.services.runtime.now() - this.preparedAt);
    this.observer?.onWriteStarted(lock.index);
  }

  submitOperation({ index }: EntityLock, operation: Operation, onOutcome: OutcomeCallback): void {
    if (!this.outcomeCallbacks) return onOutcome(undefined);
    const position = this.operationIndexes[index]!;
    this.operations[position] = operation;
    this.outcomeCallbacks[position] = onOutcome;
    if (--this.pendingCount === 0) this.onPrepared!(this.operations);
  }

  private enqueueLock(request: LockRequest, index: number, now: number, waitMs: number): Failure | undefined {
    const { services } = this;
    const { type, idText, version } = request;
    const definition = services.entityRegistry.findType(type)?.definition;
    // The coordinator's handlers would read and write a state of another shape.
    if (definition?.version !== version || !definition.durable) {
      const hosted = definition?.durable ? `version ${definition.version}` : "no durable version";
      const message = `the transaction's node has version ${version} of ${quote(type)}, and the entity's node has ${hosted}`;
      return { code: "unavailable", message };
    }
    let activation: ReturnType<typeof getOrCreateActivation>;
    try {
      const encodedId = { id: idText, composite: definition.placement.id !== null };
      activation = getOrCreateActivation(services, definition, encodedId, now, "call");
    } catch (error) {
      return toShardlingError(error);
    }
    if (!(activation instanceof Activation)) return decodeFailure(activation.payload);
    // So that a stuck entity delays only the first round that needs it.
    const { runningCommand } = activation;
    const factor = runningCommand?.kind === "lock" ? LOCKED_WAIT_FACTOR : 1;
    if (runningCommand && now - runningCommand.startedAt > factor * waitMs)
      return createBusyFailure(activation.entity);
    activation.enqueue((this.locks[index] = new EntityLock(activation, this, index, now)));
    activation.load();
    return undefined;
  }

  private recordResult(index: number, result: LockResult): void {
    this.results[index] = result;
    if (--this.pendingCount === 0) this.onLocked?.();
  }

  private recordWait({ entity, index }: EntityLock, waitMs: number): void {
    if (waitMs > 0)
      this.services.invocationObserver.recordLockWait(
        entity,
        waitMs * this.requests[index]!.transactionCount,
      );
  }

  private cancelQueuedLocks(isForAll = true): void {
    const now = this.services.runtime.now();
    for (const lock of this.locks) {
      if (lock?.phase !== "queued") continue;
      if (!isForAll && (lock.activation as Activation).runningCommand?.kind === "lock") continue;
      lock.release();
      this.recordWait(lock, now - lock.arrivedAt);
      this.recordResult(lock.index, createBusyFailure(lock.entity));
    }
  }

  /** The writes that have started stay in flight until `finish`. */
  private fail(failure: Failure): void {
    this.failure ??= failure;
    this.onPrepared?.(this.failure);
    this.cancelQueuedLocks();
    for (const lock of this.locks) lock?.release();
  }
}
