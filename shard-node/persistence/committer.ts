import type { ShardlingError } from "../../core/errors.ts";
import type { WakeupRequirement } from "../../store/records/pending-work-index.ts";
import type { StoredValue } from "../../store/store.ts";
import type { Invocation } from "../activation/invocation.ts";
import type { ChangeSet } from "./change-set.ts";
import type { WriteLink } from "./linked-write.ts";
import type { LoadedRecord } from "./loaded-record.ts";

/** The only way to change a loaded record. `DurableCommitter` writes it to the store; `VolatileCommitter` does not. */
export interface Committer {
  readonly record: LoadedRecord;
  /** True if every change is committed. */
  readonly isSettled: boolean;
  /** The entity's entry in the pending-work index. Undefined for a volatile entity, which has none. */
  readonly indexEntry: CompactableIndexEntry | undefined;
  /** Applies `changes` to `record` now, and commits them by a write that starts later. `invocation` waits for it. */
  commit(changes: ChangeSet, invocation?: Invocation): void;
  /** For changes that may be lost. If no write is pending, they count as committed now, and the next write stores them. */
  commitLazily(changes: ChangeSet): void;
  /** `invocation` waits until the changes applied so far are committed. It starts no write. */
  waitForCommit(invocation: Invocation): void;
  /** For a transaction, which must hold the entity's lock until the write starts. A volatile entity has none. */
  linkNextWrite?(link: WriteLink): void;
  /** For a full dedup table. A durable entity has a `DedupSpiller` instead. */
  reclaimDedupSpace?(): void;
  /** For a purge, once the store has an erased copy of each dedup entry of a durable entity. */
  eraseDedupEntries(): void;
  /** Commits nothing more. Returns the invocations that were waiting, oldest first. */
  discard(): Invocation[];
}

export interface CompactableIndexEntry {
  /** The stored entry is known to satisfy this. */
  readonly satisfiedRequirement: WakeupRequirement;
  /** Reduces the entry to what the record requires. */
  compact(): Promise<void>;
  /** As `compact`, if that needs no read. Called right after a commit, it shares that commit's write. */
  compactWithNextWrite(): void;
}

export interface CommitListener {
  /** Everything that `invocation` read or changed is committed. */
  onInvocationCommitted(invocation: Invocation): void;
  /** Follows `onInvocationCommitted` for each invocation of the batch. */
  onCommitted(hasNewState: boolean): void;
  /** Another writer has changed the record, which is now `stored`. Uncommitted changes are discarded. */
  onWriteConflict(stored: StoredValue | undefined): void;
  /** As `onWriteConflict`, but the record cannot be read. */
  onRecordDamaged(error: ShardlingError): void;
  /** `invocation` has reached its deadline while the store fails its write, which may still commit. */
  onWriteTimedOut(invocation: Invocation, cause: unknown): void;
  advance(): void;
}
