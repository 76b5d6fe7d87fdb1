import murmur from "murmurhash3js-revisited";

/** Key hashes range from 0 to `RING_SIZE - 1`. */
export const RING_SIZE = 2 ** 32;

/** Contiguous hash ranges, sorted by `start`. The first starts at 0. */
export type SortedRanges = readonly { start: number }[];

export function hashMurmur3(text: string, seed = 0): number {
  return murmur.x86.hash32(Buffer.from(text), seed);
}

export function hashShardKey(shardKey: string): number {
  return hashMurmur3(shardKey);
}

/** Returns the index of the shard whose range contains `keyHash`. */
export function findShardIndex(shards: SortedRanges, keyHash: number): number {
  let low = 0;
  let high = shards.length - 1;
  while (low < high) {
    const middle = (low + high + 1) >>> 1;
    if (shards[middle]!.start <= keyHash) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** Returns the exclusive end of the range of the shard at `index`. */
export function getShardEnd(shards: SortedRanges, index: number): number {
  return shards[index + 1]?.start ?? RING_SIZE;
}

/** A shard's name is the `start` of its range, as 8 hexadecimal digits. */
export function formatShardName(start: number): string {
  return start.toString(16).padStart(8, "0");
}
