/**
 * Writes an entity's record by compare-and-set on the revision that was loaded, which is what keeps a replaced owner
 * from overwriting its successor. One write has these steps:
 *
 *   1. For a tombstone, add its key to an expiry list (garbage-collector.ts).
 *   2. If pending work is due earlier than the index says, update the index entry (pending-work/index-writer.ts).
 *   3. Put the record, atomically with its new pages and claims. Unless the store accepts it, resolve its outcome (resolve-write-outcome.ts).
 *
 * In step 3, a transaction's coordinator commits the record instead (linked-write.ts). The last write of a purge removes the record instead (purge/remove-record.ts).
 */
import { iterateAttempts } from "../../core/retry.ts";
import {
  NO_WAKEUP_REQUIREMENT,
  satisfiesRequirement,
  type WakeupRequirement,
} from "../../store/records/pending-work-index.ts";
import {
  ABSENT,
  CONFLICT,
  type Operation,
  type Revision,
  type StoredValue,
  type WriteResult,
} from "../../store/store.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { Invocation } from "../activation/invocation.ts";
import type { OutputGate } from "../activation/output-gate.ts";
import type { NodeMemoryBudget } from "../node/memory-budget.ts";
import type { PageCache } from "../pages/page-cache.ts";
import { listPageWrites, markPagesWritten } from "../pages/page-writes.ts";
import { type Compaction, type IndexServices, PendingWorkIndexWriter } from "../pending-work/index-writer.ts";
import type { PurgeMarkers } from "../purge/purge-markers.ts";
import { removePurgedRecord } from "../purge/remove-record.ts";
import type { CommitListener, Committer } from "./committer.ts";
import type { GarbageCollector } from "./garbage-collector.ts";
import { GroupCommitter } from "./group-committer.ts";
import type { GroupedPut, GroupWriter, ScheduledWriter } from "./group-writer.ts";
import { resolveLinkedWrite, type WriteLink } from "./linked-write.ts";
import type { LoadedRecord, CapturedRecord } from "./loaded-record.ts";
import { encodeEmptyRecord, encodeRecord, type EncoderServices } from "./record-encoder.ts";
import { type RecordWrite, sendRecordWrite } from "./record-write.ts";
import { resolveWriteOutcome, type WriteOutcome } from "./resolve-write-outcome.ts";
import type { TransactionFence } from "./transaction-fence.ts";
import { WriteDeadlines } from "./write-deadlines.ts";
import { type RecordOwner, WRITE_BACKOFF } from "./write-retry.ts";

export interface DurableServices extends IndexServices, EncoderServices {
  readonly garbageCollector: Pick<GarbageCollector, "getExpiryHour" | "scheduleExpiry">;
  readonly groupWriter: GroupWriter;
  readonly pageCache: PageCache;
  readonly outputGate: Pick<OutputGate, "isOpen" | "waitForValidLease">;
  readonly purgeMarkers: PurgeMarkers;
  readonly transactionFence: TransactionFence;
  readonly memoryBudget: Pick<NodeMemoryBudget, "reads" | "writes">;
}

interface PendingWrite extends RecordWrite, GroupedPut {
  readonly committer: DurableCommitter;
  readonly capturedRecord: CapturedRecord;
  /** What it holds of the node's memory for writes. */
  readonly reservedBytes: number;
  readonly isUnconfirmed: boolean;
  readonly compaction: Compaction | undefined;
}

function handlePutResult(this: PendingWrite, revision: number): void {
  if (revision > ABSENT) this.committer.endWrite(this, { outcome: "accepted", revision });
  else this.committer.resolveWrite(this, revision === CONFLICT ? "conflict" : "unknown");
}

export class DurableCommitter extends GroupCommitter implements Committer, RecordOwner, ScheduledWriter {
  private readonly services: DurableServices;
  private readonly entity: EntityIdentity;
  private revision: Revision;
  /** Undefined until the record has pending work, or the entity is woken. */
  private indexWriter: PendingWorkIndexWriter | undefined;
  /** Set while a write fails or is delayed. */
  private writeDeadlines: WriteDeadlines | undefined;
  /** The hour whose expiry list is known to hold this record's key. */
  private expiryHour = 0;
  /** The last write, if a later owner may have purged the entity before it committed. */
  private lateWrite: { key: string; value: string } | undefined;
  /** Set until its write starts. */
  private waitingLink: WriteLink | undefined;
  /** A coordinator has an operation on the record, whose outcome is not known yet. */
  private isLinkInDoubt = false;

  constructor(
    services: DurableServices,
    entity: EntityIdentity,
    record: LoadedRecord,
    revision: Revision,
    listener: CommitListener,
  ) {
    super(services.runtime, record, listener);
    this.services = services;
    this.entity = entity;
    this.revision = revision;
    if (record.pendingWork) this.indexWriter = new PendingWorkIndexWriter(services, entity, this);
  }

  get indexEntry(): PendingWorkIndexWriter {
    return (this.indexWriter ??= new PendingWorkIndexWriter(this.services, this.entity, this));
  }

  get aborted(): boolean {
    return this.isDiscarded;
  }

  recordWriteFailure(cause: unknown): void {
    if (this.isDiscarded) return;
    this.writeDeadlines ??= new WriteDeadlines(
      this.runtime,
      () => [this.inFlightBatch, this.nextBatch],
      (invocation, latestCause) => this.listener.onWriteTimedOut(invocation, latestCause),
    );
    this.writeDeadlines.recordFailure(cause);
  }

  eraseDedupEntries(): void {
    const { dedupTable } = this.record;
    dedupTable.spilledUntil = dedupTable.expiresAt;
    for (const { name } of dedupTable.entries) dedupTable.deleteEntry(name);
    dedupTable.applyChange({ generations: [] });
    dedupTable.clearFetchedEntries();
    this.expiryHour = 0;
  }

  linkNextWrite(link: WriteLink): void {
    this.waitingLink = link;
    this.startWaitingLink();
  }

  override discard(): Invocation[] {
    if (this.isLinkInDoubt) this.services.transactionFence.requireRemoval();
    this.writeDeadlines?.close();
    this.indexWriter?.close();
    this.removeLateWrite();
    return super.discard();
  }

  applyPurgeMarker(stored: StoredValue | undefined) {
    return this.services.purgeMarkers.applyMarker(this.entity, stored);
  }

  async prepareEmptyRecord(): Promise<string> {
    await this.scheduleExpiry(this.services.garbageCollector.getExpiryHour(0));
    return encodeEmptyRecord(this.services, this.entity);
  }

  startWrite(): void {
    if (!this.canStartWrite) return;
    const { writes } = this.services.memoryBudget;
    const sizeBytes = this.record.copySizeBytes;
    if (writes.tryAcquire(sizeBytes)) this.writeRecord(sizeBytes);
    else void this.waitForMemory();
  }

  /** For a write that the store did not accept. */
  resolveWrite(write: PendingWrite, outcome: "conflict" | "unknown"): void {
    void resolveWriteOutcome(this.services, write, outcome, this).then((result) =>
      this.endWrite(write, result),
    );
  }

  endWrite(write: PendingWrite, result: WriteOutcome): void {
    const { services } = this;
    services.memoryBudget.writes.release(write.reservedBytes);
    this.lateWrite =
      write.isUnconfirmed && (this.isDiscarded || !services.outputGate.isOpen) ? write : undefined;
    if (this.isDiscarded) this.removeLateWrite();
    if (!this.applyOutcome(result)) return;
    if (write.pages) markPagesWritten(services.pageCache, this.record.pageSet!, write.pages);
    write.compaction?.onRewriteCommitted();
    this.completeWrite(write.capturedRecord);
  }

  protected scheduleWrite(): void {
    this.services.groupWriter.scheduleWrite(this);
  }

  protected override completeWrite(capturedRecord: CapturedRecord): void {
    super.completeWrite(capturedRecord);
    if (this.waitingLink) this.startWaitingLink();
  }

  private async waitForMemory(): Promise<void> {
    const { writes } = this.services.memoryBudget;
    this.recordWriteFailure("the store has not completed the node's earlier writes");
    const sizeBytes = await writes.acquire(() => this.record.copySizeBytes);
    // Meanwhile it may have been discarded, or another call of this method may have taken the batch.
    if (this.canStartWrite) this.writeRecord(sizeBytes);
    else writes.release(sizeBytes);
  }

  private writeRecord(reservedBytes: number): void {
    const { services, entity, record, isUnconfirmed } = this;
    const capturedRecord = this.beginWrite();
    if (record.purgePhase === "done") return void this.removeRecord(capturedRecord, reservedBytes);
    const write: PendingWrite = {
      key: entity.recordKey,
      value: encodeRecord(services, entity, record, isUnconfirmed),
      expected: this.revision,
      pages: listPageWrites(entity, record.pageSet),
      claims: record.takeUnwrittenClaims(),
      committer: this,
      capturedRecord,
      reservedBytes,
      isUnconfirmed,
      compaction: this.indexWriter?.takeCompaction(),
      onResult: handlePutResult,
    };
    const references = this.writeReferences(capturedRecord);
    if (references) void references.then(this.sendWrite.bind(this, write));
    else this.sendWrite(write);
  }

  private sendWrite(write: PendingWrite): void {
    const { groupWriter, memoryBudget, store } = this.services;
    if (this.isDiscarded) return memoryBudget.writes.release(write.reservedBytes);
    write.compaction?.onRewriteStarted(write.capturedRecord.wakeupRequirement);
    if (!write.pages && !write.claims) return groupWriter.addPut(write);
    void sendRecordWrite(store, write).then(this.handleCommitResult.bind(this, write));
  }

  private handleCommitResult(write: PendingWrite, result: WriteResult): void {
    if (result.outcome === "accepted") this.endWrite(write, result);
    else this.resolveWrite(write, result.outcome);
  }

  private async removeRecord(capturedRecord: CapturedRecord, reservedBytes: number): Promise<void> {
    const result = await removePurgedRecord(this.services, this.entity, this.record, this.revision, this);
    this.services.memoryBudget.writes.release(reservedBytes);
    if (!this.applyOutcome(result)) return;
    this.indexEntry.satisfiedRequirement = NO_WAKEUP_REQUIREMENT;
    this.completeWrite(capturedRecord);
  }

  private get isUnconfirmed(): boolean {
    return this.revision === ABSENT || !this.services.outputGate.isOpen;
  }

  /** Steps 1 and 2. Returns no promise if the write needs neither. */
  private writeReferences({ state, wakeupRequirement }: CapturedRecord): Promise<void> | undefined {
    if (state !== undefined || this.record.purgePhase) return this.updateIndexEntry(wakeupRequirement);
    const hour = this.services.garbageCollector.getExpiryHour(this.record.dedupTable.expiresAt);
    return this.scheduleExpiry(hour).then(this.updateIndexEntry.bind(this, wakeupRequirement));
  }

  private updateIndexEntry(wakeupRequirement: WakeupRequirement): Promise<void> | undefined {
    const indexed = this.indexWriter?.satisfiedRequirement ?? NO_WAKEUP_REQUIREMENT;
    if (!this.isDiscarded && !satisfiesRequirement(indexed, wakeupRequirement))
      return this.indexEntry.upsertBeforeCommit(wakeupRequirement, this);
    return undefined;
  }

  /** Returns false if the committer has been discarded. */
  private applyOutcome(result: WriteOutcome): boolean {
    if (this.isDiscarded) return false;
    if (result.outcome === "superseded") this.listener.onWriteConflict(result.stored);
    if (result.outcome === "damaged") this.listener.onRecordDamaged(result.error);
    if (result.outcome !== "accepted") return false;
    this.revision = result.revision;
    this.writeDeadlines?.close();
    this.writeDeadlines = undefined;
    return true;
  }

  /** A transaction's commit has room only for records, so pages, claims and a purge's removal are written first. */
  private startWaitingLink(): void {
    const { record, waitingLink: link } = this;
    if (!link || this.inFlightBatch || this.isDiscarded) return;
    const needsOwnWrite =
      record.pageSet?.unwrittenPages.size || record.unwrittenClaims || record.purgePhase === "done";
    if (this.nextBatch && needsOwnWrite) return;
    this.waitingLink = undefined;
    const changeSets = link.takeChanges();
    if (!changeSets) return;
    let isCheck = this.nextBatch === undefined;
    for (const changes of changeSets) {
      isCheck = false;
      record.applyChanges(changes, this.runtime);
    }
    this.runLinkedWrite(link, isCheck);
    link.onStarted(isCheck);
  }

  /** It reserves no memory for writes, which a record that it waits for may need. */
  private runLinkedWrite(link: WriteLink, isCheck: boolean): void {
    const { services, revision: expected } = this;
    const { outputGate } = services;
    const key = this.entity.recordKey;
    const capturedRecord = this.beginWrite();
    const operation: Operation = isCheck
      ? { kind: "check", key, expected }
      : {
          kind: "put",
          key,
          value: encodeRecord(services, this.entity, this.record, this.isUnconfirmed),
          expected,
        };
    const compaction = isCheck ? undefined : this.indexWriter?.takeCompaction();
    const onResolved = (result: WriteOutcome) => {
      this.isLinkInDoubt = false;
      if (!this.applyOutcome(result)) return;
      compaction?.onRewriteCommitted();
      this.completeWrite(capturedRecord);
    };
    const submit = (): void => {
      if (this.isDiscarded) return;
      // The lease proves that the coordinator read the fence before any new owner removed it.
      if (!outputGate.isOpen) return void outputGate.waitForValidLease().then(submit);
      compaction?.onRewriteStarted(capturedRecord.wakeupRequirement);
      this.isLinkInDoubt = true;
      link.submitOperation(operation, (revision) => {
        if (revision !== undefined) return onResolved({ outcome: "accepted", revision });
        void resolveLinkedWrite(services, operation, this).then(onResolved);
      });
    };
    const references = isCheck ? undefined : this.writeReferences(capturedRecord);
    if (references) void references.then(submit);
    else submit();
  }

  private removeLateWrite(): void {
    const { services, entity, record, lateWrite } = this;
    // A record with pages stays, so that its next load removes those too.
    if (lateWrite && !record.pageSet)
      void services.purgeMarkers.removeLateWrite(entity, record.purgeCount, lateWrite);
  }

  /** Resolves early only if the committer is discarded. */
  private async scheduleExpiry(hour: number): Promise<void> {
    if (hour === this.expiryHour) return;
    for await (const _ of iterateAttempts(this.runtime, { ...WRITE_BACKOFF, signal: this })) {
      const result = await this.services.garbageCollector.scheduleExpiry(this.entity.recordKey, hour);
      if (result.outcome === "accepted") return void (this.expiryHour = hour);
      if (result.outcome === "unknown") this.recordWriteFailure(result.cause);
    }
  }
}
