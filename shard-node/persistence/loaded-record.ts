import { sumBy } from "../../core/collections/sum.ts";
import type { Runtime } from "../../core/runtime.ts";
import type { EntityRecord, PurgePhase } from "../../store/records/entity-record.ts";
import { needsPageCollection } from "../../store/records/collection-record.ts";
import { requireExpiryWakeup } from "../../store/records/dedup-pages.ts";
import type { BackfillVisit, IndexRow } from "../../store/records/index-row.ts";
import {
  NO_WAKEUP_REQUIREMENT,
  requireImmediateWakeup,
  type WakeupRequirement,
} from "../../store/records/pending-work-index.ts";
import type { OutboxItem } from "../../store/records/pending-work.ts";
import { type CollectionChange, CollectionSet } from "../collections/collection-set.ts";
import { DEFAULT_FLUSH_THRESHOLD_BYTES, MAX_FLUSH_BACKLOG_BYTES } from "../collections/limits.ts";
import { DedupTable } from "../dedup/dedup-table.ts";
import type { StateLayout } from "../handlers/lazy-state.ts";
import { StateSnapshot } from "../handlers/state-snapshot.ts";
import { PageSet } from "../pages/page-set.ts";
import { PendingWork } from "../pending-work/pending-work.ts";
import type { ChangeSet, ClaimWrite } from "./change-set.ts";

const ROW_OVERHEAD_BYTES = 64;
const EMPTY_OUTBOX: readonly OutboxItem[] = [];

/** The parts of a record that others may act on once they are committed, as they were when a write started. */
export interface CapturedRecord {
  readonly state: string | undefined;
  readonly outbox: readonly OutboxItem[];
  readonly wakeupRequirement: WakeupRequirement;
  readonly collections: CollectionSet | undefined;
  readonly pageVersion: number;
}

/**
 * An entity's record in memory, from one read until a write conflict or deactivation. It does no I/O, and only its
 * `Committer` changes it. Commands see the latest changes; queries and the outbox see only the `committed` fields.
 */
export class LoadedRecord {
  /** Encoded. Undefined if the entity does not exist. */
  state: string | undefined;
  stateLayout: StateLayout | undefined;
  readonly dedupTable: DedupTable;
  /** Undefined until the entity first schedules, sends or emits. */
  pendingWork: PendingWork | undefined;
  /** Undefined until the entity first changes a collection, and until it first needs a page. */
  collections: CollectionSet | undefined;
  pageSet: PageSet | undefined;
  /** Undefined if the entity has none. */
  indexRows: readonly IndexRow[] | undefined;
  backfillVisit: BackfillVisit | undefined;
  /** By store key: the claims that the next write includes. */
  unwrittenClaims: Map<string, ClaimWrite> | undefined;
  /** Undefined unless a purge is in progress, or nothing has been stored since one. */
  purgePhase: PurgePhase | undefined;
  purgeCount: number;
  committedState: string | undefined;
  committedOutbox: readonly OutboxItem[];
  committedWakeupRequirement: WakeupRequirement;
  readonly flushThresholdBytes: number;
  private committedCollections: CollectionSet | undefined;
  private readonly loadNumber: number;
  private commitCount = 0;
  private snapshot: StateSnapshot | undefined;

  /** `state` is the state of `stored` after migration. */
  constructor(
    loadNumber: number,
    stored: EntityRecord | undefined,
    state: string | undefined,
    flushThresholdBytes = DEFAULT_FLUSH_THRESHOLD_BYTES,
  ) {
    this.flushThresholdBytes = flushThresholdBytes;
    this.loadNumber = loadNumber;
    this.state = this.committedState = state;
    this.dedupTable = new DedupTable(
      stored?.dedupEntries ?? [],
      stored?.spilledUntil ?? 0,
      stored?.dedupGenerations,
    );
    this.pendingWork = stored?.recordEpoch ? new PendingWork(stored.recordEpoch, stored) : undefined;
    this.committedOutbox = stored?.recordEpoch ? stored.outbox : EMPTY_OUTBOX;
    this.collections = this.committedCollections =
      stored?.collections && CollectionSet.fromStored(stored.collections);
    this.pageSet = stored?.pageSet && new PageSet(stored.pageSet);
    this.indexRows = stored?.indexRows;
    this.backfillVisit = stored?.backfillVisit;
    this.purgePhase = stored?.purgePhase;
    this.purgeCount = stored?.purgeCount ?? 0;
    this.committedWakeupRequirement = this.wakeupRequirement;
  }

  /** True if no command may run until data has moved out of the record. */
  get isFull(): boolean {
    return this.dedupTable.isFull || this.isCollectionBufferFull;
  }

  get isCollectionBufferFull(): boolean {
    const { collections } = this;
    return (
      collections !== undefined &&
      collections.bufferedBytes > this.flushThresholdBytes + MAX_FLUSH_BACKLOG_BYTES
    );
  }

  get needsPageCollection(): boolean {
    const { pageSet } = this;
    return (
      pageSet !== undefined &&
      needsPageCollection(pageSet.hasRetiredPages, pageSet.hasRetiredTrees, this.state)
    );
  }

  private get wakeupRequirement(): WakeupRequirement {
    const requirement = this.pendingWork?.wakeupRequirement ?? NO_WAKEUP_REQUIREMENT;
    const isPurging = this.purgePhase !== undefined && this.purgePhase !== "done";
    return isPurging || this.needsPageCollection
      ? requireImmediateWakeup(requirement)
      : requireExpiryWakeup(requirement, this.dedupTable.generations);
  }

  /** Of everything but the state that a write encodes. */
  get headerBytes(): number {
    return (
      this.dedupTable.sizeBytes +
      (this.pendingWork?.sizeBytes ?? 0) +
      (this.collections?.bufferedBytes ?? 0) +
      this.indexRowBytes
    );
  }

  private get indexRowBytes(): number {
    return this.indexRows
      ? sumBy(this.indexRows, ({ rowKey, value }) => ROW_OVERHEAD_BYTES + rowKey.length + value.length)
      : 0;
  }

  /** An estimate of the heap that it retains. */
  get sizeBytes(): number {
    const stateBytes = (this.committedState?.length ?? 0) * (this.snapshot?.isCached ? 8 : 2);
    const collectionBytes = 6 * (this.collections?.bufferedBytes ?? 0) + (this.pageSet?.sizeBytes ?? 0);
    return (
      stateBytes +
      3 * this.dedupTable.sizeBytes +
      4 * (this.pendingWork?.sizeBytes ?? 0) +
      collectionBytes +
      2 * this.indexRowBytes
    );
  }

  /** An estimate for 1 more copy of the record: its uncommitted version, or its encoded form during a write. */
  get copySizeBytes(): number {
    return 2 * ((this.state?.length ?? 0) + this.headerBytes);
  }

  /** An estimate for a running command's copy of the state. */
  get decodedStateBytes(): number {
    return 6 * (this.state?.length ?? 0);
  }

  getSnapshot(): StateSnapshot {
    return (this.snapshot ??= new StateSnapshot(
      this.committedState,
      this.loadNumber,
      this.commitCount,
      this.committedCollections,
      this.pageSet,
    ));
  }

  getOrCreatePageSet(runtime: Pick<Runtime, "createUniqueId">): PageSet {
    return (this.pageSet ??= PageSet.create(runtime.createUniqueId()));
  }

  applyChanges(
    {
      state,
      stateLayout,
      pendingWork,
      pages,
      collections,
      dedup,
      indexRows,
      backfillVisit,
      claimWrites,
      reply,
      purgePhase,
    }: ChangeSet,
    runtime: Pick<Runtime, "createUniqueId">,
  ): void {
    if (state !== undefined) {
      this.state = state ?? undefined;
      this.stateLayout = stateLayout;
    }
    if (reply) this.dedupTable.recordReply(reply.call, reply.text, reply.wallNow, reply.entry);
    if (dedup) this.dedupTable.applyChange(dedup);
    if (pages) this.getOrCreatePageSet(runtime).applyChanges(pages);
    if (collections) for (const change of collections) this.applyCollectionChange(change, runtime);
    if (indexRows) this.indexRows = indexRows.length > 0 ? indexRows : undefined;
    if (backfillVisit) this.backfillVisit = backfillVisit;
    // The earliest read of a claim counts, since every command of the group depends on it.
    if (claimWrites)
      for (const claim of claimWrites) (this.unwrittenClaims ??= new Map()).getOrInsert(claim.key, claim);
    // The pending-work index wakes the entity until its pages have expired and are collected, and its purge is done.
    if (pendingWork || dedup || purgePhase || this.needsPageCollection)
      (this.pendingWork ??= new PendingWork(runtime.createUniqueId())).applyChanges(
        pendingWork ?? [],
        runtime,
      );
    if (purgePhase !== undefined || this.purgePhase !== undefined)
      this.updatePurge(purgePhase, reply !== undefined);
  }

  takeUnwrittenClaims(): ClaimWrite[] | undefined {
    const { unwrittenClaims } = this;
    this.unwrittenClaims = undefined;
    return unwrittenClaims && [...unwrittenClaims.values()];
  }

  captureRecord(): CapturedRecord {
    return {
      state: this.state,
      outbox: this.pendingWork?.outbox.toArray() ?? EMPTY_OUTBOX,
      wakeupRequirement: this.wakeupRequirement,
      collections: this.collections,
      pageVersion: this.pageSet?.version ?? 0,
    };
  }

  /** Returns whether the committed state, or the contents of a committed collection, have changed. */
  markCommitted({ state, outbox, wakeupRequirement, collections, pageVersion }: CapturedRecord): boolean {
    this.committedOutbox = outbox;
    this.committedWakeupRequirement = wakeupRequirement;
    if (this.pageSet) this.pageSet.committedVersion = pageVersion;
    const hasChanged =
      state !== this.committedState || collections?.writeCount !== this.committedCollections?.writeCount;
    if (hasChanged || collections !== this.committedCollections) this.snapshot = undefined;
    if (hasChanged) this.commitCount++;
    this.committedState = state;
    this.committedCollections = collections;
    return hasChanged;
  }

  private applyCollectionChange(change: CollectionChange, runtime: Pick<Runtime, "createUniqueId">): void {
    const { collections = CollectionSet.EMPTY } = this;
    if (change.kind === "clear") this.pageSet?.applyChanges({ retiredTrees: collections.roots });
    this.collections = collections.withChange(change, runtime);
  }

  private updatePurge(nextPhase: PurgePhase | undefined, hasReply: boolean): void {
    if (nextPhase === "draining") this.purgeCount++;
    this.purgePhase = nextPhase ?? this.getPhaseAfterChange(hasReply);
    if (this.purgePhase) this.pendingWork?.purgeItems();
  }

  /** A purge ends if the entity exists again. Until it is done, it also covers replies that leave the entity deleted. */
  private getPhaseAfterChange(hasReply: boolean): PurgePhase | undefined {
    if (this.state !== undefined) return undefined;
    if (this.purgePhase !== "done") return hasReply ? "erasing" : this.purgePhase;
    // Any other write, such as the compaction of an index entry, stores the id and so has to be removed again.
    return hasReply ? undefined : "draining";
  }
}
