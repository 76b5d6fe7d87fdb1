/** Describes a table update by node and shard names. Admin operations return these types as JSON. */
import { findShardIndex, formatShardName, getShardEnd, RING_SIZE } from "../../placement/ring.ts";
import { findShard, getTargetOwner } from "../../placement/shard-table.ts";
import { applySteps } from "../../placement/steps.ts";
import type { AttemptedTableUpdate } from "./table-update.ts";

const MAX_LISTED_SHARDS = 8;

/** 1 planner step. */
export interface ShardChange {
  kind: "move" | "split" | "merge" | "pin" | "unpin";
  shard: string;
  from: string | null;
  to: string | null;
  /** The fraction of the ring that changes owner. */
  ringShare: number;
  reason: string;
}

/** Steps that differ only in their shard. */
export interface ChangeGroup extends Omit<ShardChange, "shard"> {
  count: number;
  /** The first `MAX_LISTED_SHARDS`. */
  shards: string[];
}

export function getShardChanges({ baseTable, table, steps }: AttemptedTableUpdate): ShardChange[] {
  const nodeNames = new Map<string | null, string>(
    [...baseTable.nodes, ...table.nodes].map((node) => [node.incarnation, node.name]),
  );
  const { shards } = applySteps(table, steps);
  return steps.map((step) => {
    const start = step.kind === "split" ? step.at : step.start;
    const change = {
      kind: step.kind,
      shard: formatShardName(start),
      from: null,
      to: null,
      ringShare: 0,
      reason: step.reason,
    };
    if (step.kind === "pin") return { ...change, kind: step.node === null ? "unpin" : "pin", to: step.node };
    if (step.kind !== "move") return change;
    const baseShard = findShard(baseTable, start);
    const cancelsHandoff = step.to === baseShard.owner;
    return {
      ...change,
      from: nodeNames.get(cancelsHandoff ? getTargetOwner(baseShard) : baseShard.owner) ?? null,
      to: nodeNames.get(step.to) ?? null,
      ringShare: (getShardEnd(shards, findShardIndex(shards, start)) - start) / RING_SIZE,
    };
  });
}

/** Sorted by descending `ringShare`. */
export function groupChanges(changes: readonly ShardChange[]): ChangeGroup[] {
  const groups = new Map<string, ChangeGroup>();
  for (const { shard, ringShare, ...commonFields } of changes) {
    const group = groups.getOrInsertComputed(JSON.stringify(commonFields), () => ({
      ...commonFields,
      count: 0,
      ringShare: 0,
      shards: [],
    }));
    group.ringShare += ringShare;
    if (++group.count <= MAX_LISTED_SHARDS) group.shards.push(shard);
  }
  return [...groups.values()].sort((a, b) => b.ringShare - a.ringShare);
}
