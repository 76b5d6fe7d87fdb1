import type { RingLoad } from "./load.ts";
import { findShardIndex, getShardEnd, type SortedRanges } from "./ring.ts";

/** The key hashes from `start` (inclusive) to `end` (exclusive), over which `load` is assumed to be uniform. */
export interface MeasuredRange {
  start: number;
  end: number;
  load: number;
  /** Of `load`, due to sampling. */
  variance: number;
}

/** The load of 1 measurement window. It depends on no shard table, so it stays valid after splits and moves. */
export interface LoadProfile {
  /** They may overlap, and exclude the load of `keys`. */
  ranges: readonly MeasuredRange[];
  /** The heaviest shard keys, as ranges of width 1. */
  keys: readonly MeasuredRange[];
  /** See `RingLoad`. */
  idleLoad: number;
  callsPerSecond: number;
  windowMs: number;
}

/** Distributes the load over `shards`, whose boundaries may have changed since it was measured. */
export function projectProfile(
  shards: SortedRanges,
  { ranges, keys, idleLoad }: LoadProfile,
): Required<RingLoad> {
  const shardLoads = shards.map(() => 0);
  const shardVariances = shards.map(() => 0);
  for (const { start, end, load, variance } of [...ranges, ...keys]) {
    for (let index = findShardIndex(shards, start); (shards[index]?.start ?? end) < end; index++) {
      const overlapWidth = Math.min(end, getShardEnd(shards, index)) - Math.max(start, shards[index]!.start);
      shardLoads[index]! += (load * overlapWidth) / (end - start);
      shardVariances[index]! += (variance * overlapWidth) / (end - start);
    }
  }
  const hotKeys = keys.map(({ start, load }) => ({ keyHash: start, load }));
  return { shardLoads, shardVariances, hotKeys, idleLoad };
}
