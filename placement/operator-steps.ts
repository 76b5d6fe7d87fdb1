/** Plans operator commands. `keyHash` selects the shard that contains it. A no-op command has no steps. */
import { throwInvalidInput } from "../core/errors.ts";
import { quote } from "../core/text.ts";
import { findShardIndex, formatShardName, getShardEnd, RING_SIZE } from "./ring.ts";
import { getTargetOwner, MAX_SHARDS, type Shard, type ShardTable } from "./shard-table.ts";
import { applySteps, type Step } from "./steps.ts";

const reason = "operator request";

function findShardRange(table: ShardTable, keyHash: number): Shard & { end: number } {
  if (!Number.isInteger(keyHash) || keyHash < 0 || keyHash >= RING_SIZE)
    throwInvalidInput(`keyHash must be an integer from 0 to ${RING_SIZE - 1}, not ${keyHash}`);
  const index = findShardIndex(table.shards, keyHash);
  return { ...table.shards[index]!, end: getShardEnd(table.shards, index) };
}

function checkShardLimit({ shards }: ShardTable, splitCount: number): void {
  if (shards.length + splitCount > MAX_SHARDS)
    throwInvalidInput(
      `the table has ${shards.length} shards, and ${splitCount} more would exceed the limit of ${MAX_SHARDS}`,
    );
}

/** Moves the shard to `nodeName` and pins it there. */
export function planMove(table: ShardTable, keyHash: number, nodeName: string): Step[] {
  const shard = findShardRange(table, keyHash);
  const activeNodes = table.nodes.filter((node) => node.state === "active");
  const target = activeNodes.findLast((node) => node.name === nodeName);
  if (!target) {
    const names = activeNodes.map((node) => quote(node.name)).join(", ") || "none";
    throwInvalidInput(`there is no active node ${quote(nodeName)}; the cluster has ${names}`);
  }
  const needsMove = getTargetOwner(shard) !== target.incarnation;
  if (target.outdated && needsMove)
    throwInvalidInput(
      `node ${quote(nodeName)} is outdated: it may be unable to read records from newer nodes`,
    );
  const steps: Step[] = [];
  if (shard.pin !== nodeName) steps.push({ kind: "pin", start: shard.start, node: nodeName, reason });
  if (needsMove) steps.push({ kind: "move", start: shard.start, to: target.incarnation, reason });
  return steps;
}

/** Splits the shard in half. The planner does not merge the halves until the upper one is unpinned. */
export function planSplit(table: ShardTable, keyHash: number): Step[] {
  const { start, end } = findShardRange(table, keyHash);
  if (end - start === 1)
    throwInvalidInput(`shard ${formatShardName(start)} contains only 1 key hash and cannot be split`);
  checkShardLimit(table, 1);
  return [{ kind: "split", at: Math.floor((start + end) / 2), isManualSplit: true, reason }];
}

/** Creates a shard that contains only `keyHash`, and pins it to `nodeName` (default: its current owner). */
export function planIsolation(table: ShardTable, keyHash: number, nodeName?: string): Step[] {
  const shard = findShardRange(table, keyHash);
  const targetName = nodeName ?? table.nodes.find((node) => node.incarnation === getTargetOwner(shard))?.name;
  if (targetName === undefined)
    throwInvalidInput(
      `shard ${formatShardName(shard.start)} has no owner; specify the node to isolate it on`,
    );
  const splits = [keyHash, keyHash + 1]
    .filter((at) => at > shard.start && at < shard.end)
    .map((at): Step => ({ kind: "split", at, reason }));
  checkShardLimit(table, splits.length);
  return [...splits, ...planMove(applySteps(table, splits), keyHash, targetName)];
}

export function planUnpin(table: ShardTable, keyHash: number): Step[] {
  const { start, pin, isManualSplit } = findShardRange(table, keyHash);
  return pin === undefined && !isManualSplit ? [] : [{ kind: "pin", start, node: null, reason }];
}
