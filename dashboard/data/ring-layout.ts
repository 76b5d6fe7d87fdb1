/** Maps shards, moves and load to positions on the ring. A position is from 0 to 1, clockwise from the top. */
import type { ClusterState, ShardInfo } from "./cluster-state.ts";

const RING_SIZE = 2 ** 32;
/** Most moves start and finish between 2 polls, so a finished move stays visible for this long. */
const MOVE_DISPLAY_MS = 8000;

export interface RingRange {
  start: number;
  end: number;
}

export interface RecentMove extends RingRange {
  previousOwner: string | null;
  detectedAtMs: number;
}

export const toRingPosition = (keyHash: number) => keyHash / RING_SIZE;

export function getShardRange({ shard, ringShare }: ShardInfo): RingRange {
  const start = toRingPosition(Number.parseInt(shard, 16));
  return { start, end: start + ringShare };
}

export const findShardIndexAt = (shards: ShardInfo[], position: number) =>
  shards.findLastIndex((shard) => getShardRange(shard).start <= position);

/** Compares the owners of ranges rather than of shards, which may have been split or merged since `previous`. */
export function updateRecentMoves(
  previous: { shards: ShardInfo[]; recentMoves: RecentMove[] } | undefined,
  { shards, atMs }: ClusterState,
): RecentMove[] {
  const moves = previous?.recentMoves.filter((move) => move.detectedAtMs > atMs - MOVE_DISPLAY_MS) ?? [];
  const oldShards = previous?.shards ?? [];
  let oldIndex = 0;
  let newIndex = 0;
  while (oldIndex < oldShards.length && newIndex < shards.length) {
    const oldShard = oldShards[oldIndex]!;
    const newShard = shards[newIndex]!;
    const oldRange = getShardRange(oldShard);
    const newRange = getShardRange(newShard);
    if (oldShard.node !== newShard.node)
      moves.push({
        start: Math.max(oldRange.start, newRange.start),
        end: Math.min(oldRange.end, newRange.end),
        previousOwner: oldShard.node,
        detectedAtMs: atMs,
      });
    if (oldRange.end <= newRange.end) oldIndex++;
    if (newRange.end <= oldRange.end) newIndex++;
  }
  return moves;
}

/**
 * Returns the cost in each of `binCount` equal ranges. A reported entity counts at its key hash, and the rest of
 * its shard's load is spread uniformly over the shard.
 */
export function computeLoadHistogram({ shards, hotspots }: ClusterState, binCount: number): number[] {
  const bins = Array.from({ length: binCount }, () => 0);
  const keyLoadByShard = new Map<string, number>();
  for (const { point: keyHash, shard, costMsPerSecond } of hotspots?.entities ?? []) {
    bins[Math.floor(toRingPosition(keyHash) * binCount)]! += costMsPerSecond;
    keyLoadByShard.set(shard, (keyLoadByShard.get(shard) ?? 0) + costMsPerSecond);
  }
  for (const shard of shards) {
    const { start, end } = getShardRange(shard);
    const uniformLoad = Math.max(0, shard.costMsPerSecond - (keyLoadByShard.get(shard.shard) ?? 0));
    for (let index = Math.floor(start * binCount); index < end * binCount; index++) {
      const overlap = Math.min(end, (index + 1) / binCount) - Math.max(start, index / binCount);
      bins[index]! += (uniformLoad * overlap) / shard.ringShare;
    }
  }
  return bins;
}
