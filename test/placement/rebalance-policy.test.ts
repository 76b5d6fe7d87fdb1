import { expect, test } from "vitest";
import * as model from "../../bench/planner-model.ts";
import { findShard, type ShardTable } from "../../placement/shard-table.ts";

/** A round of the model is 5 s. */
const ROUNDS_IN_30_SECONDS = 6;
const ROUNDS_IN_5_MINUTES = 60;

/** Even calls, which cost 10 times as much for the keys of the nodes that `isExpensiveNode` selects. */
function createSkewedCosts(
  table: ShardTable,
  keyCount: number,
  seed: number,
  isExpensiveNode: (index: number) => boolean,
) {
  return model.createTraffic(Array(keyCount).fill(1), seed, (keyHash) =>
    isExpensiveNode(table.nodes.findIndex((node) => node.incarnation === findShard(table, keyHash).owner))
      ? 10
      : 1,
  );
}

test.each([
  [3, 90, 1000, 1.1],
  [3, 1000, 1000, 1.1],
  [10, 2000, 50_000, 1.05],
  [50, 3000, 250_000, 1.05],
])(
  "%i nodes with %i keys, %i calls/s and a tenfold difference in cost are within %fx after 30 s, and then stable",
  (nodeCount, keyCount, callsPerSecond, maxRatio) => {
    const initialTable = model.createBalancedTable(nodeCount);
    const roundCount = ROUNDS_IN_30_SECONDS + (nodeCount === 3 ? ROUNDS_IN_5_MINUTES : 10);
    const traffic = createSkewedCosts(initialTable, keyCount, 1, (index) => index % 3 === 0);
    expect(model.computeRatioToOptimum(initialTable, traffic)).toBeGreaterThan(2);
    const { rounds } = model.runAdaptRounds(
      initialTable,
      traffic,
      roundCount,
      callsPerSecond,
      1,
      model.createPolicyPlanner(),
    );
    expect(model.computeRatioToOptimum(rounds[ROUNDS_IN_30_SECONDS - 1].table, traffic)).toBeLessThan(
      maxRatio,
    );
    expect(model.countMoves(rounds.slice(ROUNDS_IN_30_SECONDS))).toBe(0);
  },
);

test("when the expensive keys change after 1 minute, the old samples do not delay rebalancing", () => {
  const planRound = model.createPolicyPlanner();
  const initialTable = model.createBalancedTable(3);
  const firstTraffic = createSkewedCosts(initialTable, 600, 1, (index) => index === 0);
  const { table } = model.runAdaptRounds(initialTable, firstTraffic, 12, 5000, 1, planRound);
  const traffic = createSkewedCosts(table, 600, 2, (index) => index === 1);
  const result = model.runAdaptRounds(table, traffic, 4, 5000, 2, (current, profile, index) =>
    planRound(current, profile, 12 + index),
  );
  expect(model.computeRatioToOptimum(table, traffic)).toBeGreaterThan(2);
  expect(model.computeRatioToOptimum(result.table, traffic)).toBeLessThan(1.06);
});

test("1 key with rare, very expensive calls causes no moves by its noise", () => {
  const weights = [1, ...Array(1000).fill(3)];
  const rareKeyHash = model.createTraffic([1], 1)[0].keyHash;
  const traffic = model.createTraffic(weights, 1, (keyHash) => (keyHash === rareKeyHash ? 500 : 1));
  const { rounds } = model.runAdaptRounds(
    model.createBalancedTable(3),
    traffic,
    60,
    3001,
    1,
    model.createPolicyPlanner(),
  );
  expect(model.countMoves(rounds.slice(12))).toBe(0);
});
