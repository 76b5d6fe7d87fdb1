/** Derives, from a command's new state, the entity's new index rows and the outbox items that update the indexes. */
import { decodeValue } from "../../core/codec/value-codec.ts";
import { isShardlingError } from "../../core/errors.ts";
import type { IndexDefinition } from "../../entity/definition.ts";
import { type IndexRow, isSameRow, type RowIdentity } from "../../store/records/index-row.ts";
import type { IndexUpdate } from "../../store/records/pending-work.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";
import type { PendingWork, PendingWorkChange } from "../pending-work/pending-work.ts";
import type { ChangeSet, ClaimRequest } from "../persistence/change-set.ts";
import { computeKeyHash, computeRow } from "./row-codec.ts";

/** The record before the command. */
export interface RowSource {
  readonly state: string | undefined;
  readonly indexRows: readonly IndexRow[] | undefined;
  readonly pendingWork: PendingWork | undefined;
}

/** The command's `Execution`. */
interface RowOwner {
  readonly entity: EntityIdentity;
  readonly wallNow: number;
  toFrameworkError(error: unknown, operation: string): unknown;
}

/** Runs the index functions. `state` is decoded. */
export function computeRows(owner: RowOwner, state: unknown): IndexRow[] {
  const rows: IndexRow[] = [];
  for (const [index, definition] of owner.entity.definition.indexes ?? []) {
    try {
      const row = computeRow(owner.entity, index, definition, state);
      if (row) rows.push(row);
    } catch (error) {
      throw isShardlingError(error) ? owner.toFrameworkError(error, `index ${index}`) : error;
    }
  }
  return rows;
}

function hadKey(entity: EntityIdentity, { index, rowKey }: IndexRow, state: string | undefined): boolean {
  if (state === undefined) return false;
  const definition: IndexDefinition = entity.definition.indexes!.get(index)!;
  try {
    return computeKeyHash(entity, index, definition, decodeValue(state)) === rowKey;
  } catch {
    // The command repairs a state that has no valid key.
    return false;
  }
}

/** An update replaces the row's undelivered one, and keeps its time, so that the lag covers the oldest change. */
export function replaceUndeliveredUpdate(
  pendingWork: PendingWork | undefined,
  item: Omit<IndexUpdate, "sequence">,
): PendingWorkChange[] {
  const replaced = pendingWork?.outbox
    .toArray()
    .find((other): other is IndexUpdate => other.kind === "index" && isSameRow(other, item));
  if (!replaced) return [{ kind: "add", item }];
  return [
    { kind: "remove", item: replaced },
    { kind: "add", item: { ...item, at: Math.min(replaced.at, item.at) } },
  ];
}

function createUpdate(
  { pendingWork }: RowSource,
  { index, rowKey, isUnique }: RowIdentity,
  value: string | undefined,
  wallNow: number,
): PendingWorkChange[] {
  return replaceUndeliveredUpdate(pendingWork, {
    kind: "index",
    index,
    rowKey,
    isUnique,
    value,
    at: wallNow,
  });
}

/** Adds to `changes` what replaces the rows of `source` with `rows`. A backfill also sends the unchanged rows again. */
export function addRowChanges(
  { entity, wallNow }: RowOwner,
  source: RowSource,
  rows: readonly IndexRow[],
  changes: ChangeSet,
  isBackfill: boolean,
): void {
  const oldRows = source.indexRows ?? [];
  const updates: PendingWorkChange[] = [];
  for (const oldRow of oldRows)
    if (!rows.some((row) => isSameRow(row, oldRow)))
      updates.push(...createUpdate(source, oldRow, undefined, wallNow));
  const claimRequests: ClaimRequest[] = [];
  let hasChanges = isBackfill || updates.length > 0;
  for (const row of rows) {
    const oldRow = oldRows.find((other) => isSameRow(row, other));
    if (oldRow?.value === row.value && !isBackfill) continue;
    hasChanges = true;
    if (!row.isUnique) updates.push(...createUpdate(source, row, row.value, wallNow));
    else if (!oldRow) claimRequests.push({ row, isNewKey: !hadKey(entity, row, source.state) });
  }
  if (hasChanges) changes.indexRows = rows;
  if (updates.length > 0) changes.pendingWork = changes.pendingWork?.concat(updates) ?? updates;
  if (claimRequests.length > 0) changes.claimRequests = claimRequests;
}
