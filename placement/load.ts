import { sumBy } from "../core/collections/sum.ts";
import { findShardIndex, getShardEnd, RING_SIZE, type SortedRanges } from "./ring.ts";

const DEFAULT_WINDOW_SECONDS = 5;

export interface HotKey {
  keyHash: number;
  load: number;
}

/** The planner's view of the traffic. Its loads are rates in any one unit; a cluster uses cost per second. */
export interface RingLoad {
  /** By shard index. Includes the load of `hotKeys`. */
  shardLoads: readonly number[];
  /** The heaviest shard keys. The rest of a shard's load is assumed to be uniform over its range. */
  hotKeys: readonly HotKey[];
  /** The sampling noise of `shardLoads`. The default is that of calls per second, counted for 5 s. */
  shardVariances?: readonly number[];
  /** The cluster is idle if every node has less load than this. Default 50. */
  idleLoad?: number;
}

export const NO_LOAD: RingLoad = { shardLoads: [], hotKeys: [] };

/** A hash range of uniform load. A hot key is a segment of width 1. */
interface Segment {
  start: number;
  load: number;
  /** The total load of all preceding segments. */
  cumulativeLoad: number;
}

const toPositiveOrZero = (value = 0) => (Number.isFinite(value) && value > 0 ? value : 0);

/** A cumulative distribution of load over the ring. It estimates the load of any range, not only of measured shards. */
export class LoadCurve {
  readonly totalLoad: number;
  readonly #segments: Segment[] = [];
  /** By the index of the measured shard. */
  readonly shardVariances: readonly number[];

  constructor(shards: SortedRanges, { shardLoads, hotKeys, shardVariances }: RingLoad) {
    this.shardVariances = shards.map((_, index) =>
      shardVariances
        ? toPositiveOrZero(shardVariances[index])
        : toPositiveOrZero(shardLoads[index]) / DEFAULT_WINDOW_SECONDS,
    );
    // A key that moved during the window is reported by 2 nodes, so loads are summed by hash.
    const keyLoadsByShard = shards.map(() => new Map<number, number>());
    for (const { keyHash, load } of hotKeys) {
      const keyLoads = keyLoadsByShard[findShardIndex(shards, keyHash)]!;
      keyLoads.set(keyHash, (keyLoads.get(keyHash) ?? 0) + toPositiveOrZero(load));
    }
    shards.forEach(({ start }, index) => {
      const load = toPositiveOrZero(shardLoads[index]);
      this.#appendShard(start, getShardEnd(shards, index), load, keyLoadsByShard[index]!);
    });
    this.totalLoad = this.#getAppendedLoad();
  }

  getLoadBetween(start: number, end: number): number {
    return Math.max(0, this.#getLoadBefore(end) - this.#getLoadBefore(start));
  }

  getKeysBetween(start: number, end: number): HotKey[] {
    const segments = this.#segments;
    const keys: HotKey[] = [];
    for (let index = findShardIndex(segments, start); (segments[index]?.start ?? RING_SIZE) < end; index++) {
      const { start: keyHash, load } = segments[index]!;
      if (getShardEnd(segments, index) === keyHash + 1) keys.push({ keyHash, load });
    }
    return keys;
  }

  /** Returns the largest `end` for which `getLoadBetween(start, end)` is at most `maxLoad`. */
  findRangeEnd(start: number, maxLoad: number): number {
    const maxCumulativeLoad = this.#getLoadBefore(start) + maxLoad;
    let low = start;
    let high = RING_SIZE;
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if (this.#getLoadBefore(middle) <= maxCumulativeLoad) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  #appendShard(start: number, end: number, load: number, keyLoads: ReadonlyMap<number, number>): void {
    const sortedKeys = [...keyLoads].sort(([a], [b]) => a - b);
    const totalKeyLoad = sumBy(sortedKeys, ([, keyLoad]) => keyLoad);
    // The shard's load is exact and its keys' loads are estimates, so they are scaled down if they exceed it.
    const keyScale = totalKeyLoad > load ? load / totalKeyLoad : 1;
    const density = Math.max(0, load - totalKeyLoad) / (end - start);
    let segmentStart = start;
    const appendSegment = (segmentEnd: number, keyLoad: number) => {
      if (segmentEnd === segmentStart) return;
      this.#segments.push({
        start: segmentStart,
        load: keyLoad + density * (segmentEnd - segmentStart),
        cumulativeLoad: this.#getAppendedLoad(),
      });
      segmentStart = segmentEnd;
    };
    for (const [keyHash, keyLoad] of sortedKeys) {
      appendSegment(keyHash, 0);
      appendSegment(keyHash + 1, keyLoad * keyScale);
    }
    appendSegment(end, 0);
  }

  #getAppendedLoad(): number {
    const last = this.#segments.at(-1);
    return last ? last.cumulativeLoad + last.load : 0;
  }

  #getLoadBefore(keyHash: number): number {
    const index = findShardIndex(this.#segments, keyHash);
    const { start, load, cumulativeLoad } = this.#segments[index]!;
    return cumulativeLoad + load * ((keyHash - start) / (getShardEnd(this.#segments, index) - start));
  }
}
