import { expect, test } from "vitest";
import { computeDesiredNodeCount } from "../../placement/desired-nodes.ts";

/** Shard 0 has the keys and the divisible load. Each of the others is pinned. */
function countNodes({ divisible = 0, keys = [] as number[], pins = [] as [node: string, load: number][] }) {
  const shards = [
    { start: 0, owner: null },
    ...pins.map(([pin], index) => ({ start: 2 ** 31 + 1000 * index, owner: null, pin })),
  ];
  const shardLoads = [keys.reduce((sum, load) => sum + load, divisible), ...pins.map(([, load]) => load)];
  return computeDesiredNodeCount(shards, {
    shardLoads,
    hotKeys: keys.map((load, keyHash) => ({ keyHash, load })),
  });
}

test.each<[string, Parameters<typeof countNodes>[0], number]>([
  ["no load", {}, 1],
  ["divisible load of 3 nodes at 70%", { divisible: 2100 }, 3],
  ["divisible load that saturates 3 nodes", { divisible: 3000 }, 5],
  ["1 key that saturates its node", { keys: [1000], divisible: 10 }, 1],
  ["1 key that saturates its node, and other load", { keys: [1000], divisible: 600 }, 2],
  ["4 keys of which no 2 fit on a node", { keys: [400, 400, 400, 400] }, 4],
  ["4 keys that fit in pairs", { keys: [400, 400, 300, 300] }, 2],
  [
    "shards that are pinned to 1 node and saturate it",
    {
      pins: [
        ["a", 500],
        ["a", 500],
      ],
    },
    1,
  ],
  [
    "shards that are pinned to 2 nodes",
    {
      pins: [
        ["a", 500],
        ["b", 500],
      ],
    },
    2,
  ],
])("the desired node count for %s", (_title, load, expectedCount) => {
  expect(countNodes(load)).toBe(expectedCount);
});
