import { findShardIndex, formatShardName } from "./ring.ts";
import type { Shard, ShardTable } from "./shard-table.ts";

/** One change to the table's shards. `start` identifies a shard in the result of the preceding steps. */
export type Step =
  | { kind: "move"; start: number; to: string | null; reason: string }
  | { kind: "split"; at: number; isManualSplit?: true; reason: string }
  /** Merges the shard at `start` into the preceding shard. */
  | { kind: "merge"; start: number; reason: string }
  /** A null `node` clears both `pin` and `isManualSplit`. */
  | { kind: "pin"; start: number; node: string | null; reason: string };

function moveShard(shard: Shard, to: string | null, version: number): Shard {
  if (shard.owner === null) return { ...shard, owner: to };
  const { handoff, ...stableShard } = shard;
  if (to === shard.owner && handoff?.fencedAtVersion === undefined) return stableShard;
  // A redirected handoff keeps `fencedAtVersion`: the owner has not served the shard since that version.
  return { ...shard, handoff: { startedAtVersion: version, ...handoff, to, offeredAtVersion: version } };
}

function canMerge(previous: Shard | undefined, shard: Shard): boolean {
  return previous?.owner === shard.owner && !previous.handoff && !shard.handoff && previous.pin === shard.pin;
}

/** `table.version` must already be the version under which the result will be stored. */
export function applySteps(table: ShardTable, steps: readonly Step[]): ShardTable {
  const shards = [...table.shards];
  for (const step of steps) {
    const index = findShardIndex(shards, step.kind === "split" ? step.at : step.start);
    const shard = shards[index]!;
    if (step.kind === "split") {
      const { isManualSplit: _, ...inherited } = shard;
      const upperShard: Shard = { ...inherited, start: step.at };
      if (step.isManualSplit) upperShard.isManualSplit = true;
      if (shard.start !== step.at) shards.splice(index + 1, 0, upperShard);
    } else if (shard.start !== step.start) {
      throw new Error(
        `cannot ${step.kind} shard ${formatShardName(step.start)}: no shard starts at that hash`,
      );
    } else if (step.kind === "move") {
      shards[index] = moveShard(shard, step.to, table.version);
    } else if (step.kind === "pin") {
      const { pin: _pin, isManualSplit: _isManualSplit, ...unpinned } = shard;
      shards[index] = step.node === null ? unpinned : { ...shard, pin: step.node };
    } else if (canMerge(shards[index - 1], shard)) {
      shards.splice(index, 1);
    } else {
      throw new Error(
        `cannot merge shard ${formatShardName(step.start)}: it and the preceding shard must have the same owner ` +
          "and pin, and no handoff",
      );
    }
  }
  return { ...table, shards };
}
