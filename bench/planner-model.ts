/** Models a cluster as a shard table and a traffic distribution, for the planner's benchmark and tests. */
import { sumBy } from "../core/collections/sum.ts";
import { type LoadProfile, type MeasuredRange, projectProfile } from "../placement/load-profile.ts";
import type { RingLoad } from "../placement/load.ts";
import { type PlanOptions, planPlacement } from "../placement/planner.ts";
import { RebalancePolicy } from "../placement/rebalance-policy.ts";
import { findShardIndex, getShardEnd, hashMurmur3, hashShardKey } from "../placement/ring.ts";
import { createEmptyTable, findShard, getTargetOwner, type ShardTable } from "../placement/shard-table.ts";
import { applySteps, type Step } from "../placement/steps.ts";

const WINDOW_SECONDS = 5;
const IDLE_LOAD = 50;
const REPORTED_KEYS_PER_NODE = 32;

/** Keys sorted by hash, each with its exact share of the cost and of the calls, and the cost of 1 call. */
export type Traffic = { keyHash: number; share: number; callShare: number; callCost: number }[];

export interface RoundResult {
  table: ShardTable;
  moveCount: number;
}

/** Creates 1 key per weight, which is its relative call rate. `seed` determines the keys' hashes. */
export function createTraffic(
  weights: readonly number[],
  seed: number,
  getCallCost: (keyHash: number) => number = () => 1,
): Traffic {
  const keys = weights.map((weight, rank) => {
    const keyHash = hashShardKey(`key/${seed}/${rank}`);
    return { keyHash, weight, callCost: getCallCost(keyHash) };
  });
  const totalWeight = sumBy(keys, (key) => key.weight);
  const totalCost = sumBy(keys, (key) => key.weight * key.callCost);
  return keys
    .map(({ keyHash, weight, callCost }) => ({
      keyHash,
      share: (weight * callCost) / totalCost,
      callShare: weight / totalWeight,
      callCost,
    }))
    .sort((a, b) => a.keyHash - b.keyHash);
}

export function createZipfWeights(keyCount: number, exponent: number): number[] {
  return Array.from({ length: keyCount }, (_, rank) => (rank + 1) ** -exponent);
}

/** A linear congruential generator. Its weak low bits do not matter here. */
export function createSeededRandom(seed: number): () => number {
  let state = hashMurmur3("seed", seed);
  return () => (state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0) / 2 ** 32;
}

/** Uses the normal approximation if `mean` exceeds 50. */
export function samplePoisson(mean: number, random: () => number): number {
  if (mean > 50) {
    const normal = Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
    return Math.max(0, Math.round(mean + Math.sqrt(mean) * normal));
  }
  const threshold = Math.exp(-mean);
  let count = 0;
  for (let product = random(); product > threshold; product *= random()) count++;
  return count;
}

/** Simulates the nodes' reports for 1 window of Poisson arrivals: each node's heaviest keys, and the rest of each shard. */
export function sampleProfile(
  { shards }: ShardTable,
  traffic: Traffic,
  callsPerSecond: number,
  random: () => number,
): LoadProfile {
  const keysByOwner = new Map<string | null, MeasuredRange[]>();
  for (const { keyHash, callShare, callCost } of traffic) {
    const load =
      (callCost * samplePoisson(callShare * callsPerSecond * WINDOW_SECONDS, random)) / WINDOW_SECONDS;
    if (load === 0) continue;
    const key = { start: keyHash, end: keyHash + 1, load, variance: (load * callCost) / WINDOW_SECONDS };
    keysByOwner.getOrInsert(getTargetOwner(shards[findShardIndex(shards, keyHash)]!), []).push(key);
  }
  const ranges = shards.map(({ start }, index) => ({
    start,
    end: getShardEnd(shards, index),
    load: 0,
    variance: 0,
  }));
  const keys = [...keysByOwner.values()].flatMap((ownerKeys) => {
    for (const { start, load, variance } of ownerKeys
      .sort((a, b) => b.load - a.load)
      .splice(REPORTED_KEYS_PER_NODE)) {
      const range = ranges[findShardIndex(shards, start)]!;
      range.load += load;
      range.variance += variance;
    }
    return ownerKeys;
  });
  return { ranges, keys, idleLoad: IDLE_LOAD, callsPerSecond, windowMs: 1000 * WINDOW_SECONDS };
}

export function sampleLoad(
  table: ShardTable,
  traffic: Traffic,
  callsPerSecond: number,
  random: () => number,
): RingLoad {
  return projectProfile(table.shards, sampleProfile(table, traffic, callsPerSecond, random));
}

/** Applies `steps` and completes every handoff. */
export function completeSteps(table: ShardTable, steps: readonly Step[]): ShardTable {
  const nextTable = applySteps({ ...table, version: table.version + 1 }, steps);
  const shards = nextTable.shards.map(({ handoff, ...shard }) =>
    handoff ? { ...shard, owner: handoff.to } : shard,
  );
  return { ...nextTable, shards };
}

export function planAndComplete(table: ShardTable, options: PlanOptions): ShardTable {
  return completeSteps(table, planPlacement(table, options));
}

export function addNode(table: ShardTable, name = `n${table.nodes.length}`, weight = 1): ShardTable {
  const incarnation = `${name}@${table.version}`;
  return { ...table, nodes: [...table.nodes, { incarnation, name, address: "", weight, state: "active" }] };
}

/** Creates the table of an idle cluster whose nodes joined one at a time. */
export function createBalancedTable(nodeCount: number): ShardTable {
  let table = createEmptyTable("model");
  while (table.nodes.length < nodeCount) table = planAndComplete(addNode(table), { goal: "balance" });
  return table;
}

/** Returns each node's exact share of the cost, by incarnation. */
export function computeExactShares(table: ShardTable, traffic: Traffic): Map<string | null, number> {
  const shares = new Map<string | null, number>();
  for (const { keyHash, share } of traffic) {
    const owner = getTargetOwner(findShard(table, keyHash));
    shares.set(owner, (shares.get(owner) ?? 0) + share);
  }
  return shares;
}

/** Divides the busiest node's share by its lower bound: the mean share or the hottest key's, whichever is larger. */
export function computeRatioToOptimum(table: ShardTable, traffic: Traffic): number {
  const optimum = traffic.reduce((max, key) => Math.max(max, key.share), 1 / table.nodes.length);
  return Math.max(...computeExactShares(table, traffic).values()) / optimum;
}

/** Returns the steps of 1 round. The rounds of 1 run are consecutive windows. */
export type RoundPlanner = (table: ShardTable, profile: LoadProfile, roundIndex: number) => Step[];

const planFromOneSample: RoundPlanner = (table, profile) =>
  planPlacement(table, { goal: "adapt", load: projectProfile(table.shards, profile) });

/** Plans as a coordinator does, with its averaging and hysteresis. */
export function createPolicyPlanner(): RoundPlanner {
  const policy = new RebalancePolicy();
  return (table, profile, roundIndex) => {
    policy.addSample(table, profile, roundIndex * profile.windowMs);
    return policy.planSteps(table, false);
  };
}

/** Runs the "adapt" goal `roundCount` times, each on a new load sample. */
export function runAdaptRounds(
  initialTable: ShardTable,
  traffic: Traffic,
  roundCount: number,
  callsPerSecond: number,
  seed: number,
  planRound = planFromOneSample,
): { table: ShardTable; rounds: RoundResult[] } {
  const random = createSeededRandom(seed);
  let table = initialTable;
  const rounds = Array.from({ length: roundCount }, (_, index) => {
    const steps = planRound(table, sampleProfile(table, traffic, callsPerSecond, random), index);
    table = completeSteps(table, steps);
    return { table, moveCount: steps.filter((step) => step.kind === "move").length };
  });
  return { table, rounds };
}

export const countMoves = (rounds: readonly RoundResult[]) =>
  rounds.reduce((sum, round) => sum + round.moveCount, 0);
