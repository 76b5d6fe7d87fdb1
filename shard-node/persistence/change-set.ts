import type { Call } from "../../proto/frames.ts";
import type { CollectionChange } from "../collections/collection-set.ts";
import type { DedupChange } from "../dedup/dedup-table.ts";
import type { StateLayout } from "../handlers/lazy-state.ts";
import type { PageChanges } from "../pages/page-set.ts";
import type { DedupEntry } from "../../store/records/dedup-entry.ts";
import type { PurgePhase } from "../../store/records/entity-record.ts";
import type { BackfillVisit, IndexRow } from "../../store/records/index-row.ts";
import type { Revision } from "../../store/store.ts";
import type { PendingWorkChange } from "../pending-work/pending-work.ts";

/** A row of a unique index that the record does not have yet. */
export interface ClaimRequest {
  readonly row: IndexRow;
  /** False if the state had the key before the command, as it may after a change of the index or a migration. */
  readonly isNewKey: boolean;
}

export interface ClaimWrite {
  readonly key: string;
  readonly value: string;
  readonly expected: Revision;
}

/**
 * Changes to one entity's record, which commit atomically. An absent field changes nothing. Committing an empty change
 * set still writes the record, which fences off every other writer of the revision that was loaded.
 */
export interface ChangeSet {
  /** The new encoded state. Null deletes the state. */
  state?: string | null | undefined;
  /** Of `state`. It is only an optimization. */
  stateLayout?: StateLayout | undefined;
  /** Applied in order. */
  pendingWork?: readonly PendingWorkChange[] | undefined;
  pages?: PageChanges | undefined;
  /** Applied in order. */
  collections?: readonly CollectionChange[] | undefined;
  dedup?: DedupChange | undefined;
  /** Replaces all of the entity's index rows. */
  indexRows?: readonly IndexRow[] | undefined;
  backfillVisit?: BackfillVisit | undefined;
  /** Before the changes are applied, indexes/claim-check.ts must convert these to `claimWrites`. */
  claimRequests?: readonly ClaimRequest[] | undefined;
  claimWrites?: readonly ClaimWrite[] | undefined;
  /** For the dedup table. See `DedupTable.recordReply`. */
  reply?: { call: Call; text: string; wallNow: number; entry?: DedupEntry } | undefined;
  /** "erasing" starts a purge, and needs a change set that deletes the state. */
  purgePhase?: PurgePhase | undefined;
}
