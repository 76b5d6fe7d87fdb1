import { sumBy } from "../core/collections/sum.ts";
import { LoadCurve, type RingLoad } from "./load.ts";
import { getShardEnd } from "./ring.ts";
import type { Shard } from "./shard-table.ts";

/** The cost at which a node is full: 70% of its event loop. The rest is for bursts, and for a failed node's shards. */
export const NODE_CAPACITY_MS_PER_SECOND = 700;
/** A fraction of a node. The measured remainder of a shard with 1 hot key is not exactly 0, and must not add a node. */
const ROUNDING_ALLOWANCE = 0.05;

/** Returns the loads that no move can divide: each hot key's, and that of all shards pinned to the same node. */
function listIndivisibleLoads(shards: readonly Shard[], curve: LoadCurve): number[] {
  const keyLoads: number[] = [];
  const loadsByPin = new Map<string, number>();
  for (const [index, { start, pin }] of shards.entries()) {
    const end = getShardEnd(shards, index);
    if (pin === undefined) keyLoads.push(...curve.getKeysBetween(start, end).map((key) => key.load));
    else loadsByPin.set(pin, (loadsByPin.get(pin) ?? 0) + curve.getLoadBetween(start, end));
  }
  return [...keyLoads, ...loadsByPin.values()];
}

/** First-fit decreasing bin packing. `sizes` are at most 1. */
function countBins(sizes: readonly number[]): number {
  const usedSizes: number[] = [];
  for (const size of sizes.toSorted((a, b) => b - a)) {
    const index = usedSizes.findIndex((usedSize) => usedSize + size <= 1 + ROUNDING_ALLOWANCE);
    if (index < 0) usedSizes.push(size);
    else usedSizes[index]! += size;
  }
  return usedSizes.length;
}

/**
 * Returns the number of nodes that can hold `cost`, which is in ms per second; at least 1. An indivisible load counts
 * as at most 1 node, because another node could not take any of it.
 */
export function computeDesiredNodeCount(shards: readonly Shard[], cost: RingLoad): number {
  const curve = new LoadCurve(shards, cost);
  const indivisibleLoads = listIndivisibleLoads(shards, curve);
  const divisibleSize =
    (curve.totalLoad - sumBy(indivisibleLoads, (load) => load)) / NODE_CAPACITY_MS_PER_SECOND;
  const sizes = indivisibleLoads.map((load) => Math.min(1, load / NODE_CAPACITY_MS_PER_SECOND));
  const totalSize = divisibleSize + sumBy(sizes, (size) => size);
  return Math.max(1, countBins(sizes), Math.ceil(totalSize - ROUNDING_ALLOWANCE));
}
