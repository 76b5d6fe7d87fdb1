import type { ShardTable } from "../../placement/shard-table.ts";
import { applySteps, type Step } from "../../placement/steps.ts";
import type { ShardTableCache } from "../shard-table-cache.ts";
import { encodeTable } from "../shard-table-record.ts";

/** Admin operations return it as JSON, so its property names and kinds are public. */
export type TableUpdateCause =
  /** "recall": a drained node serves again, because no other node is active. */
  | { kind: "join" | "warm-up" | "leave" | "eviction" | "drain" | "recall"; node: string }
  | { kind: "load" }
  | { kind: "operator"; command: string };

/** A planned change to the shard table. */
export interface TableUpdate {
  /** Has the next version, and every change except `steps`. */
  table: ShardTable;
  steps: Step[];
  causes: TableUpdateCause[];
}

export interface AttemptedTableUpdate extends TableUpdate {
  /** The table that the update was planned from. */
  baseTable: ShardTable;
}

type UpdatePlanner = (table: ShardTable) => Promise<TableUpdate | undefined>;

/**
 * Plans an update from the cached table and attempts 1 compare-and-set. If `isSettled` is false the caller must plan
 * again. It is true if `planUpdate` returns undefined.
 */
export async function tryTableUpdate(
  tableCache: ShardTableCache,
  planUpdate: UpdatePlanner,
): Promise<{ isSettled: boolean; update: AttemptedTableUpdate | undefined }> {
  let update: AttemptedTableUpdate | undefined;
  let nextTable: ShardTable | undefined;
  const isAccepted = await tableCache.tryUpdate(async (baseTable) => {
    const plannedUpdate = await planUpdate(baseTable);
    update = plannedUpdate && { ...plannedUpdate, baseTable };
    nextTable = plannedUpdate && applySteps(plannedUpdate.table, plannedUpdate.steps);
    return nextTable;
  });
  // A write with an unknown outcome may have committed. `tryUpdate` has then read the table again.
  const isStored = () =>
    tableCache.table !== undefined && encodeTable(tableCache.table) === encodeTable(nextTable!);
  return { isSettled: isAccepted || isStored(), update };
}
