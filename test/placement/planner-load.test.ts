import { expect, test } from "vitest";
import {
  addNode,
  completeSteps,
  computeExactShares,
  computeRatioToOptimum,
  countMoves,
  createBalancedTable,
  createSeededRandom,
  createTraffic,
  createZipfWeights,
  planAndComplete,
  runAdaptRounds,
  sampleLoad,
} from "../../bench/planner-model.ts";
import { planMove } from "../../placement/operator-steps.ts";
import { planPlacement } from "../../placement/planner.ts";
import { predictBalance } from "../../placement/predict-balance.ts";
import { findShardIndex, getShardEnd, RING_SIZE } from "../../placement/ring.ts";
import { createEmptyTable, MAX_SHARDS, type ShardTable } from "../../placement/shard-table.ts";
import { applySteps } from "../../placement/steps.ts";

const CALLS_PER_SECOND = 50_000;
const skewedTraffic = createTraffic(createZipfWeights(5000, 0.99), 1);
const uniformTraffic = createTraffic(Array(20_000).fill(1), 1);
const measureLoad = (table: ShardTable, traffic = skewedTraffic, callsPerSecond = CALLS_PER_SECOND) =>
  sampleLoad(table, traffic, callsPerSecond, createSeededRandom(9));

test.each([
  [10, 0.8],
  [10, 0.99],
  [50, 0.8],
  [50, 0.99],
])("%i nodes under Zipf %f are within 1.05x of the optimum after 6 rounds", (nodeCount, exponent) => {
  const traffic = createTraffic(createZipfWeights(100_000, exponent), 11);
  const initialTable = createBalancedTable(nodeCount);
  expect(computeRatioToOptimum(initialTable, traffic)).toBeGreaterThan(1.1);
  const { table } = runAdaptRounds(initialTable, traffic, 6, CALLS_PER_SECOND, 11);
  expect(computeRatioToOptimum(table, traffic)).toBeLessThanOrEqual(1.05);
});

test("1,000 nodes become balanced", () => {
  let table = createEmptyTable("test");
  while (table.nodes.length < 1000) table = addNode(table);
  table = planAndComplete(table, { goal: "balance" });
  const traffic = createTraffic(createZipfWeights(60_000, 0.5), 1);
  expect(computeRatioToOptimum(table, traffic)).toBeGreaterThan(1.3);
  table = runAdaptRounds(table, traffic, 3, 1e7, 1).table;
  expect(computeRatioToOptimum(table, traffic)).toBeLessThanOrEqual(1.05);
});

test.each([
  ["skewed load", 10, createZipfWeights(3000, 0.8)],
  ["a key that exceeds a node's fair share", 5, createZipfWeights(3000, 1.5)],
  ["125 equal keys on 10 nodes", 10, Array(125).fill(1)],
  ["11 equal keys on 10 nodes", 10, Array(11).fill(1)],
])("with %s, the planner converges and then moves nothing for 60 rounds", (_, nodeCount, weights) => {
  const traffic = createTraffic(weights, 3);
  const { rounds } = runAdaptRounds(createBalancedTable(nodeCount), traffic, 72, CALLS_PER_SECOND, 3);
  expect(countMoves(rounds.slice(0, 12))).toBeGreaterThan(0);
  expect(countMoves(rounds.slice(12))).toBe(0);
});

test("sampling noise at a low rate causes no moves", () => {
  expect(countMoves(runAdaptRounds(createBalancedTable(4), uniformTraffic, 30, 300, 1).rounds)).toBe(0);
});

test("a cluster below the idle threshold is not rebalanced, even if its load is skewed", () => {
  const table = createBalancedTable(3);
  const load = measureLoad(table, createTraffic([5, 1], 1), 30);
  expect(planPlacement(table, { goal: "adapt", load })).toEqual([]);
  expect(planPlacement(table, { goal: "balance", load })).toEqual([]);
});

test("adapt plans nothing while a handoff is in progress", () => {
  const table = createBalancedTable(10);
  const tableInHandoff = applySteps(
    table,
    planMove(table, 0, table.shards[0].owner === "n0@0" ? "n1" : "n0"),
  );
  expect(planPlacement(table, { goal: "adapt", load: measureLoad(table) })).not.toEqual([]);
  expect(planPlacement(tableInHandoff, { goal: "adapt", load: measureLoad(table) })).toEqual([]);
});

test("a round stays within its churn budget", () => {
  const table = addNode(createBalancedTable(1));
  const load = measureLoad(table, uniformTraffic);
  const predictRound = (maxMoves?: number) =>
    predictBalance(table, planPlacement(table, { goal: "adapt", load, maxMoves }), load);
  const { moveCount, movedLoad } = predictRound();
  expect(moveCount).toBe(32);
  const limitedByLoad = predictRound(1000);
  expect(limitedByLoad.movedLoad).toBeGreaterThan(movedLoad);
  expect(limitedByLoad.movedLoad / CALLS_PER_SECOND).toBeLessThan(0.21);
});

test("a dominant key gets its own shard, which is merged when the key becomes cold", () => {
  const traffic = createTraffic([5000, ...Array(20_000).fill(1)], 1);
  const { keyHash } = traffic.find((key) => key.share > 0.1);
  const hotTable = runAdaptRounds(createBalancedTable(10), traffic, 3, CALLS_PER_SECOND, 1).table;
  const hotIndex = findShardIndex(hotTable.shards, keyHash);
  expect([hotTable.shards[hotIndex].start, getShardEnd(hotTable.shards, hotIndex)]).toEqual([
    keyHash,
    keyHash + 1,
  ]);

  const { table, rounds } = runAdaptRounds(hotTable, uniformTraffic, 8, CALLS_PER_SECOND, 2);
  expect(table.shards.filter(({ start }, index) => getShardEnd(table.shards, index) === start + 1)).toEqual(
    [],
  );
  expect(countMoves(rounds.slice(5))).toBe(0);
  expect(computeRatioToOptimum(table, uniformTraffic)).toBeLessThanOrEqual(1.05);
});

test("balance is restored after each change of the hot keys, and the shard count stays bounded", () => {
  let table = createBalancedTable(10);
  for (let seed = 0; seed < 30; seed++) {
    const traffic = createTraffic(createZipfWeights(2000, 1), seed);
    table = runAdaptRounds(table, traffic, 6, CALLS_PER_SECOND, seed).table;
    expect(computeRatioToOptimum(table, traffic)).toBeLessThanOrEqual(1.05);
  }
  expect(table.shards.length).toBeLessThan(512);
});

test("load is proportional to weight, and the hottest key moves to the only node whose share can hold it", () => {
  const table = planAndComplete(addNode(createBalancedTable(6), "big", 4), { goal: "balance" });
  for (const seed of [1, 2, 3]) {
    const traffic = createTraffic([1500, ...Array(3500).fill(1)], seed);
    const shares = computeExactShares(
      runAdaptRounds(table, traffic, 6, CALLS_PER_SECOND, seed).table,
      traffic,
    );
    for (const node of table.nodes)
      expect(shares.get(node.incarnation) / (node.weight / 10)).toBeLessThan(1.05);
  }
});

test("a join under load moves shards only to the new node, which gets its share of both load and ring", () => {
  const traffic = createTraffic(createZipfWeights(5000, 0.8), 5);
  const table = addNode(runAdaptRounds(createBalancedTable(7), traffic, 4, CALLS_PER_SECOND, 5).table);
  const steps = planPlacement(table, { goal: "balance", load: measureLoad(table, traffic) });
  const newIncarnation = table.nodes[7].incarnation;
  expect(steps.filter((step) => step.kind === "move" && step.to !== newIncarnation)).toEqual([]);
  expect(predictBalance(table, steps).movedRingShare * 8).toBeCloseTo(1, 1);
  expect(computeExactShares(completeSteps(table, steps), traffic).get(newIncarnation) * 8).toBeCloseTo(1, 1);
});

test("predictBalance matches the result of the steps", () => {
  const table = createBalancedTable(6);
  const load = measureLoad(table);
  const steps = planPlacement(table, { goal: "balance", load });
  const { before, after } = predictBalance(table, steps, load);
  expect(before.imbalance).toBeCloseTo(computeRatioToOptimum(table, skewedTraffic), 1);
  const shares = computeExactShares(completeSteps(table, steps), skewedTraffic);
  for (const node of after.nodes)
    expect(node.load / CALLS_PER_SECOND).toBeCloseTo(shares.get(node.incarnation), 2);
  expect(after.imbalance).toBeLessThan(1.03);
});

test("a table at MAX_SHARDS is balanced without a split", () => {
  const { nodes } = createBalancedTable(4);
  const shards = Array.from({ length: MAX_SHARDS }, (_, index) => ({
    start: index * (RING_SIZE / MAX_SHARDS),
    owner: nodes[index % 4].incarnation,
  }));
  const table = { ...createEmptyTable("test"), nodes, shards };
  const nextTable = planAndComplete(table, { goal: "balance", load: measureLoad(table) });
  expect(nextTable.shards).toHaveLength(MAX_SHARDS);
  expect(computeRatioToOptimum(nextTable, skewedTraffic)).toBeLessThanOrEqual(1.05);
});

test("a fragmented table merges its narrow cold shards, and then converges", () => {
  const balancedTable = createBalancedTable(4);
  const { nodes } = balancedTable;
  const shards = balancedTable.shards.flatMap((shard) => [
    shard,
    {
      start: shard.start + 2 ** 23,
      owner: nodes.find((node) => node.incarnation !== shard.owner).incarnation,
    },
    { ...shard, start: shard.start + 2 ** 23 + 1000 },
  ]);
  const fragmentedTable = { ...createEmptyTable("test"), nodes, shards };
  const { table, rounds } = runAdaptRounds(fragmentedTable, uniformTraffic, 8, CALLS_PER_SECOND, 1);
  expect(table.shards.length).toBeLessThan(shards.length - 60);
  expect(countMoves(rounds.slice(4))).toBe(0);
});
