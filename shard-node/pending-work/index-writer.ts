/**
 * Maintains one entity's entry in the pending-work index, by which its next owner finds its timers and outbox. The
 * entry may ask for an earlier wakeup than the record needs, and never for a later one.
 *
 * To require more than `satisfiedRequirement`: write the entry, check the lease, then write the record. The lease proves
 * that the entry existed before any new owner listed the index, however late the record's write commits. The entry is
 * written even if the stored one suffices, so that an earlier owner's removal that is still in flight conflicts.
 *
 * To require less (compaction): read the entry's revision, rewrite the record, then change the entry at that revision.
 * The rewrite fences off an earlier owner's write that would add work without this owner's knowledge.
 */
import { iterateAttempts } from "../../core/retry.ts";
import type { Runtime } from "../../core/runtime.ts";
import { readText } from "../../store/access/read-record.ts";
import {
  decodeIndexEntry,
  encodeIndexEntry,
  getIndexKey,
  NO_WAKEUP_REQUIREMENT,
  satisfiesRequirement,
  type WakeupRequirement,
} from "../../store/records/pending-work-index.ts";
import { ABSENT, type Revision, type Store } from "../../store/store.ts";
import { assertNotUnknown } from "../../store/write-result.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { OutputGate } from "../activation/output-gate.ts";
import type { Committer, CompactableIndexEntry } from "../persistence/committer.ts";
import { WRITE_BACKOFF, type WriteRetry } from "../persistence/write-retry.ts";

export interface IndexServices {
  readonly runtime: Runtime;
  readonly store: Store;
  readonly outputGate: Pick<OutputGate, "waitForValidLease">;
}

/** The committer reports the progress of the record's rewrite to it. */
export interface Compaction {
  onRewriteStarted(requirement: WakeupRequirement): void;
  onRewriteCommitted(): void;
}

const requiresEntry = (requirement: WakeupRequirement) =>
  !satisfiesRequirement(NO_WAKEUP_REQUIREMENT, requirement);

export class PendingWorkIndexWriter implements CompactableIndexEntry {
  satisfiedRequirement: WakeupRequirement;
  private readonly services: IndexServices;
  private readonly entity: EntityIdentity;
  private readonly committer: Pick<Committer, "record" | "commit">;
  /** Set until the rewrite that it waits for starts. */
  private waitingCompaction: Compaction | undefined;
  private cancelCompaction: (() => void) | undefined;
  /** The entry's revision after this owner's last upsert, unless a compaction has followed. */
  private writtenRevision: Revision | undefined;
  private isClosed = false;

  /** The index satisfies a committed record, so that is the initial `satisfiedRequirement`. */
  constructor(
    services: IndexServices,
    entity: EntityIdentity,
    committer: Pick<Committer, "record" | "commit">,
  ) {
    this.services = services;
    this.entity = entity;
    this.committer = committer;
    this.satisfiedRequirement = committer.record.committedWakeupRequirement;
  }

  private get entryIdentity() {
    const { definition, idText, keyHash } = this.entity;
    return { type: definition.name, idText, keyHash };
  }

  /** Before a write that needs more than `satisfiedRequirement`. Resolves early only if `retry` is aborted. */
  async upsertBeforeCommit(requirement: WakeupRequirement, retry: WriteRetry): Promise<void> {
    const { runtime, outputGate } = this.services;
    const tryUpsert = (mayExist: boolean) =>
      this.tryUpsert(requirement, mayExist).catch((error: unknown) => retry.recordWriteFailure(error));
    // Most entities that gain work have no entry, so their first attempt skips the read.
    if (!requiresEntry(this.satisfiedRequirement) && (await tryUpsert(false)))
      return outputGate.waitForValidLease();
    for await (const _ of iterateAttempts(runtime, { ...WRITE_BACKOFF, signal: retry })) {
      if (retry.aborted) return;
      if (await tryUpsert(true)) return outputGate.waitForValidLease();
    }
  }

  /** A failure is harmless, since the entry then only asks for more than the record needs. */
  async compact(): Promise<void> {
    const revision = await this.readRevision(getIndexKey(this.entryIdentity));
    if (this.isClosed) return;
    if (revision === ABSENT) {
      // If the record needs an entry, its next write creates one.
      this.satisfiedRequirement = NO_WAKEUP_REQUIREMENT;
      if (requiresEntry(this.committer.record.committedWakeupRequirement)) this.committer.commit({});
      return;
    }
    await this.compactAtRevision(revision);
  }

  compactWithNextWrite(): void {
    const { writtenRevision } = this;
    if (writtenRevision !== undefined && !this.waitingCompaction)
      void this.compactAtRevision(writtenRevision);
  }

  /** The committer calls it as it captures the record for a write. */
  takeCompaction(): Compaction | undefined {
    const compaction = this.waitingCompaction;
    this.waitingCompaction = undefined;
    return compaction;
  }

  close(): void {
    this.isClosed = true;
    this.cancelCompaction?.();
  }

  private async compactAtRevision(revision: Revision): Promise<void> {
    const { store } = this.services;
    const key = getIndexKey(this.entryIdentity);
    this.writtenRevision = undefined;
    const requirement = await this.rewriteRecord();
    if (!requirement) return;
    if (!requiresEntry(requirement)) await store.remove(key, revision);
    else await store.put(key, encodeIndexEntry({ ...this.entryIdentity, ...requirement }), revision);
  }

  private async readRevision(key: string): Promise<Revision> {
    return (await readText(this.services.store, "get", key)).revision ?? ABSENT;
  }

  /** Resolves to what the rewritten record requires, or to undefined if the record was discarded first. */
  private rewriteRecord(): Promise<WakeupRequirement | undefined> {
    const { promise, resolve } = Promise.withResolvers<WakeupRequirement | undefined>();
    this.cancelCompaction = () => resolve(undefined);
    this.waitingCompaction = {
      // From now on the entry may shrink at any moment, so later writes must not rely on more than this.
      onRewriteStarted: (requirement) => (this.satisfiedRequirement = requirement),
      onRewriteCommitted: () => resolve(this.satisfiedRequirement),
    };
    this.committer.commit({});
    return promise;
  }

  /** Resolves to false after a conflict. */
  private async tryUpsert(requirement: WakeupRequirement, mayExist: boolean): Promise<boolean> {
    const { store } = this.services;
    const key = getIndexKey(this.entryIdentity);
    const stored = mayExist ? await readText(store, "get", key) : undefined;
    const current =
      (stored?.value === undefined ? undefined : decodeIndexEntry(stored.value)) ?? this.satisfiedRequirement;
    const merged = {
      dueAt: Math.min(current.dueAt, requirement.dueAt),
      hasDeadLetters: current.hasDeadLetters || requirement.hasDeadLetters,
    };
    const value = encodeIndexEntry({ ...this.entryIdentity, ...merged });
    const result = await store.put(key, value, stored?.revision ?? ABSENT);
    assertNotUnknown(result);
    if (result.outcome !== "accepted") return false;
    this.satisfiedRequirement = merged;
    this.writtenRevision = result.revision;
    return true;
  }
}
