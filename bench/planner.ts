/** Measures how well the planner balances load. It measures no time, so the results are the same on every machine. */
import { Command } from "commander";
import { formatTable } from "../cli/table.ts";
import type { RingLoad } from "../placement/load.ts";
import { planPlacement } from "../placement/planner.ts";
import { predictBalance } from "../placement/predict-balance.ts";
import { hashMurmur3, RING_SIZE } from "../placement/ring.ts";
import { findShard, type ShardTable } from "../placement/shard-table.ts";
import * as model from "./planner-model.ts";

const MAX_RATIO_TO_OPTIMUM = 1.05;
const MAX_JOIN_RATIO_TO_MINIMUM = 1.1;
const VIRTUAL_NODE_COUNT = 160;

/** The cost of 1 call to a key, given the table before any rebalancing. */
const COST_MIXES: Record<string, (keyHash: number, table: ShardTable) => number> = {
  equal: () => 1,
  "10x on 1/3 of nodes": (keyHash, table) =>
    table.nodes.findIndex((node) => node.incarnation === findShard(table, keyHash).owner) % 3 === 0 ? 10 : 1,
  "1x to 100x": (keyHash) => 100 ** (hashMurmur3(String(keyHash)) / RING_SIZE),
};

const parseNumbers = (list: string) => list.split(",").map(Number);
const options = new Command("planner")
  .option("--nodes <list>", "cluster sizes", parseNumbers, [10, 50])
  .option("--zipf <list>", "Zipf exponents", parseNumbers, [0.8, 0.99])
  .option("--seeds <list>", "seeds of the key hashes", parseNumbers, [1, 2, 3, 4, 5])
  .option("--keys <count>", "distinct keys", Number, 100_000)
  .option("--rate <calls>", "calls per second in the cluster", Number, 50_000)
  .option("--rounds <count>", "rounds of 5 seconds", Number, 30)
  .parse()
  .opts<{ nodes: number[]; zipf: number[]; seeds: number[]; keys: number; rate: number; rounds: number }>();

/** The baseline: consistent hashing with virtual nodes, which ignores load. */
function createConsistentHashTable(table: ShardTable): ShardTable {
  const shards = table.nodes
    .flatMap(({ incarnation: owner, name }) =>
      Array.from({ length: VIRTUAL_NODE_COUNT }, (_, index) => ({
        start: hashMurmur3(`${name}#${index}`),
        owner,
      })),
    )
    .sort((a, b) => a.start - b.start);
  return { ...table, shards: [{ start: 0, owner: shards.at(-1)!.owner }, ...shards] };
}

function measureJoin(table: ShardTable, load?: RingLoad) {
  const joinedTable = model.addNode(table);
  const steps = planPlacement(joinedTable, { goal: "balance", load });
  const { incarnation } = joinedTable.nodes.at(-1)!;
  return {
    ratioToMinimum: predictBalance(joinedTable, steps).movedRingShare * joinedTable.nodes.length,
    otherMoveCount: steps.filter((step) => step.kind === "move" && step.to !== incarnation).length,
  };
}

function runTrial(initialTable: ShardTable, exponent: number, costMix: string, seed: number) {
  const traffic = model.createTraffic(model.createZipfWeights(options.keys, exponent), seed, (keyHash) =>
    COST_MIXES[costMix]!(keyHash, initialTable),
  );
  const { table, rounds } = model.runAdaptRounds(
    initialTable,
    traffic,
    options.rounds,
    options.rate,
    seed,
    model.createPolicyPlanner(),
  );
  const getRatio = (candidate: ShardTable) => model.computeRatioToOptimum(candidate, traffic);
  return {
    baselineRatio: getRatio(createConsistentHashTable(initialTable)),
    plannerRatio: getRatio(table),
    roundCount: 1 + rounds.findIndex((round) => getRatio(round.table) <= MAX_RATIO_TO_OPTIMUM) || Infinity,
    moveCount: model.countMoves(rounds),
    lateMoveCount: model.countMoves(rounds.slice(Math.floor(options.rounds / 2))),
    shardCount: table.shards.length,
    ...measureJoin(table, model.sampleLoad(table, traffic, options.rate, model.createSeededRandom(seed + 1))),
  };
}

const formatRatio = (ratio: number) => `${ratio.toFixed(3)}x`;
const balanceRows: (string | number)[][] = [];
const joinRows: (string | number)[][] = [];

function addJoinRow(
  nodeCount: number,
  loadName: string,
  ratioToMinimum: number,
  otherMoveCount: number,
): void {
  joinRows.push([nodeCount, loadName, formatRatio(ratioToMinimum), otherMoveCount]);
  if (ratioToMinimum > MAX_JOIN_RATIO_TO_MINIMUM || otherMoveCount > 0) process.exitCode = 1;
}

const cases = options.zipf.flatMap((exponent) =>
  Object.keys(COST_MIXES).map((costMix) => [exponent, costMix] as const),
);
for (const nodeCount of options.nodes) {
  const initialTable = model.createBalancedTable(nodeCount);
  const idleJoin = measureJoin(initialTable);
  addJoinRow(nodeCount, "idle", idleJoin.ratioToMinimum, idleJoin.otherMoveCount);
  for (const [exponent, costMix] of cases) {
    const trials = options.seeds.map((seed) => runTrial(initialTable, exponent, costMix, seed));
    const getWorst = (metric: keyof (typeof trials)[number]) =>
      Math.max(...trials.map((trial) => trial[metric]));
    balanceRows.push([
      nodeCount,
      exponent,
      costMix,
      formatRatio(getWorst("baselineRatio")),
      formatRatio(getWorst("plannerRatio")),
      ...(["roundCount", "moveCount", "lateMoveCount", "shardCount"] as const).map(getWorst),
    ]);
    addJoinRow(
      nodeCount,
      `Zipf ${exponent}, ${costMix}`,
      getWorst("ratioToMinimum"),
      getWorst("otherMoveCount"),
    );
    if (getWorst("plannerRatio") > MAX_RATIO_TO_OPTIMUM) process.exitCode = 1;
  }
}

const BALANCE_HEADER = [
  "NODES",
  "ZIPF",
  "COST PER CALL",
  "HASH RING",
  "PLANNER",
  "ROUNDS TO 5%",
  "MOVES",
  "IN 2ND HALF",
  "SHARDS",
];
const JOIN_HEADER = ["NODES", "LOAD", "RING MOVED / MINIMUM", "MOVES TO OTHERS"];
console.log(
  `${options.keys} keys, ${options.rate} calls per second; the worst of ${options.seeds.length} seeds.`,
);
console.log(`\nCost of the busiest node relative to the optimum, after ${options.rounds} rounds`);
console.log(formatTable(BALANCE_HEADER, balanceRows));
console.log(`\n1 more node joins\n${formatTable(JOIN_HEADER, joinRows)}`);
if (process.exitCode)
  console.log(
    `\nA result exceeds the limit of ${MAX_RATIO_TO_OPTIMUM}x for load, or ${MAX_JOIN_RATIO_TO_MINIMUM}x and 0 moves to other nodes for a join.`,
  );
