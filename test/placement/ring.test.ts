import * as fc from "fast-check";
import { expect, test } from "vitest";
import { findShardIndex, hashMurmur3, hashShardKey, RING_SIZE } from "../../placement/ring.ts";
import { createEmptyTable } from "../../placement/shard-table.ts";

// Ian Boyd's published test vectors for MurmurHash3 x86_32.
test.for<[string, number, number]>([
  ["", 1, 0x514e28b7],
  ["abc", 0, 0xb3dd93fa],
  ["Hello, world!", 0x9747b28c, 0x24884cba],
  ["ππππππππ", 0x9747b28c, 0xd58063c1],
])("MurmurHash3 of %j with seed %i matches the test vector", ([text, seed, expectedHash]) => {
  expect(hashMurmur3(text, seed)).toBe(expectedHash);
});

test("a key hash is MurmurHash3 with seed 0", () => {
  expect(hashShardKey("abc")).toBe(0xb3dd93fa);
});

test("a key hash belongs to the last shard that starts at or before it", async () => {
  const hashArbitrary = fc.integer({ min: 0, max: RING_SIZE - 1 });
  const property = fc.property(fc.array(hashArbitrary), hashArbitrary, (starts, randomHash) => {
    const shards = [...new Set([0, ...starts])].sort((a, b) => a - b).map((start) => ({ start }));
    const lastHashes = starts.map((start) => Math.max(0, start - 1));
    for (const keyHash of [0, randomHash, RING_SIZE - 1, ...starts, ...lastHashes])
      expect(findShardIndex(shards, keyHash)).toBe(shards.findLastIndex(({ start }) => start <= keyHash));
  });
  await fc.assert(property, { seed: 1 });
});

test("sequential ids are distributed over all 256 initial shards", () => {
  const { shards } = createEmptyTable("test");
  const idCounts = shards.map(() => 0);
  for (let id = 0; id < 256 * 200; id++) idCounts[findShardIndex(shards, hashShardKey(`account/${id}`))]!++;
  expect(idCounts).toHaveLength(256);
  expect(Math.min(...idCounts)).toBeGreaterThan(140);
  expect(Math.max(...idCounts)).toBeLessThan(260);
});
