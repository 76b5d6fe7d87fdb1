import { sumBy } from "../../core/collections/sum.ts";
import type { Runtime } from "../../core/runtime.ts";
import type { IndexRow } from "../../store/records/index-row.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import { CollectionSet } from "../collections/collection-set.ts";
import type { StateLayout } from "../handlers/lazy-state.ts";
import type { PageSet } from "../pages/page-set.ts";
import type { Usage as PendingWorkUsage } from "../pending-work/quota.ts";
import type { ChangeSet } from "../persistence/change-set.ts";
import type { LoadedRecord } from "../persistence/loaded-record.ts";

const NO_USAGE: PendingWorkUsage = { itemCount: 0, sizeBytes: 0 };

/** An immutable version of what a transaction's handlers read of a locked record. */
export interface RecordView {
  readonly state: string | undefined;
  readonly stateLayout: StateLayout | undefined;
  readonly collections: CollectionSet | undefined;
  readonly pageSet: PageSet | undefined;
  readonly indexRows: readonly IndexRow[] | undefined;
  /** It keeps changing under the lock, so only the owner has it. See `adaptChanges`. */
  readonly pendingWork: undefined;
  readonly pendingUsage: PendingWorkUsage;
  /** An estimate for the stored record without its state. */
  readonly headerBytes: number;
  /** No further command may run until the owner has applied the changes. */
  readonly isPurging: boolean;
}

export const getViewBytes = ({ state = "", headerBytes }: RecordView) =>
  Buffer.byteLength(state) + headerBytes;

export function createRecordView(record: LoadedRecord): RecordView {
  const { state, stateLayout, collections, pageSet, indexRows, pendingWork, headerBytes } = record;
  const pendingUsage = pendingWork
    ? { itemCount: pendingWork.itemCount, sizeBytes: pendingWork.sizeBytes }
    : NO_USAGE;
  return {
    state,
    stateLayout,
    collections,
    pageSet,
    indexRows,
    pendingWork: undefined,
    pendingUsage,
    headerBytes,
    isPurging: false,
  };
}

/** `growth` is what `changes` add to the pending work. */
export function applyChangesToView(
  view: RecordView,
  changes: ChangeSet,
  growth: PendingWorkUsage | undefined,
  runtime: Pick<Runtime, "createUniqueId">,
): RecordView {
  let { collections, pendingUsage, headerBytes } = view;
  for (const change of changes.collections ?? []) {
    collections = (collections ?? CollectionSet.EMPTY).withChange(change, runtime);
    if (change.kind === "write") headerBytes += sumBy(change.draft.changes, ({ sizeBytes }) => sizeBytes);
  }
  if (growth) {
    const { itemCount, sizeBytes } = pendingUsage;
    pendingUsage = { itemCount: itemCount + growth.itemCount, sizeBytes: sizeBytes + growth.sizeBytes };
    headerBytes += growth.sizeBytes;
  }
  return {
    state: changes.state === undefined ? view.state : (changes.state ?? undefined),
    stateLayout: changes.state === undefined ? view.stateLayout : changes.stateLayout,
    collections,
    pageSet: view.pageSet,
    indexRows: changes.indexRows ?? view.indexRows,
    pendingWork: undefined,
    pendingUsage,
    headerBytes,
    isPurging: changes.purgePhase !== undefined,
  };
}

const changesOnlyState = ({ pendingWork, collections, indexRows, purgePhase }: ChangeSet) =>
  !pendingWork && !collections && !indexRows && !purgePhase;

/**
 * Keeps 1 state in each run of change sets between deletions, so that a hot entity's list stays small. That state is in
 * the run's first change set, since the entity must exist when the others are applied.
 */
export function appendChanges(list: ChangeSet[], changes: ChangeSet): void {
  const index =
    typeof changes.state === "string" ? list.findLastIndex(({ state }) => state !== undefined) : -1;
  if (index >= 0 && list[index]!.state !== null) {
    list[index]!.state = changes.state;
    list[index]!.stateLayout = changes.stateLayout;
    changes.state = changes.stateLayout = undefined;
  }
  if (changes.state !== undefined || !changesOnlyState(changes)) list.push(changes);
}

/** An entity in a round. */
export interface LockedEntity {
  readonly entity: EntityIdentity;
  /** With the changes of the transactions so far. Undefined if it is not locked. */
  view: RecordView | undefined;
  /** Undefined until an executed transaction has called it. */
  changes: ChangeSet[] | undefined;
}

/** A participant as 1 run of a transaction has changed it. */
export interface Draft {
  readonly locked: LockedEntity;
  view: RecordView;
  readonly changes: ChangeSet[];
}
