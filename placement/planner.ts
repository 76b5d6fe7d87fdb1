/**
 * Decides which node should own each shard. It is a pure function of the table, the load and the goal:
 *
 *   cover      assigns the shards that have no active owner, and moves pinned shards to their node.
 *   balance    also balances load, or range width if the cluster is idle. While any node is new (it has no shards or is
 *              warming up), shards move only to new nodes.
 *   rebalance  is the same, but then balances the other nodes too.
 *   adapt      runs every few seconds. It covers, or else balances load within a churn budget and merges cold shards.
 *              It does not balance an idle cluster, or one with a handoff in progress.
 *
 * No goal assigns a shard to an outdated node.
 */
import { sumBy } from "../core/collections/sum.ts";
import { LoadCurve, NO_LOAD, type RingLoad } from "./load.ts";
import { assignShardsWithoutActiveOwner, isFullyAssigned } from "./planning/assign-unowned.ts";
import { assignKeysToNewNodes, balanceLoad } from "./planning/balance-load.ts";
import { assignRangesToNewNodes, balanceRanges } from "./planning/balance-ranges.ts";
import { isolateDominantKeys, spreadHeavyKeys } from "./planning/heavy-keys.ts";
import { mergeColdShards, moveNarrowColdShards } from "./planning/merge-cold-shards.ts";
import { PlanBuilder } from "./planning/plan-builder.ts";
import type { ShardTable } from "./shard-table.ts";
import type { Step } from "./steps.ts";

const DEFAULT_IDLE_LOAD = 50;
const DEFAULT_TOLERANCE = 0.03;
/** The default `maxMoves` of "adapt" is this or the node count, whichever is larger. */
const DEFAULT_MOVES_PER_ROUND = 32;
/** "adapt" stops after moving this fraction of the total load, because calls are buffered while their shard moves. */
const MAX_LOAD_SHARE_PER_ROUND = 0.2;

export interface PlanOptions {
  goal: "assign" | "balance" | "rebalance" | "adapt";
  /** Measured on the shards of the same table. */
  load?: RingLoad | undefined;
  /** Limits the moves made for balance. Unowned and pinned shards are always assigned. */
  maxMoves?: number | undefined;
  /** The fraction by which a node's load may exceed its fair share, in addition to sampling noise. Default 0.03. */
  tolerance?: number | undefined;
}

/** Returns steps that are valid for `applySteps`, in order. */
export function planPlacement(table: ShardTable, options: PlanOptions): Step[] {
  const { goal, load, maxMoves, tolerance = DEFAULT_TOLERANCE } = options;
  const isAssigned = isFullyAssigned(table);
  const shouldAdapt = goal === "adapt" && isAssigned && table.shards.every((shard) => !shard.handoff);
  const shouldBalance = goal === "balance" || goal === "rebalance";
  if (isAssigned && !shouldBalance && !shouldAdapt) return [];

  const plan = createPlanBuilder(table, load);
  assignShardsWithoutActiveOwner(plan);
  if (shouldBalance && plan.nodes.length > 0) {
    plan.setChurnBudget(maxMoves ?? Infinity, Infinity);
    if (!assignToNewNodes(plan) || goal === "rebalance") {
      if (plan.hasLoad) balanceKeysAndLoad(plan, tolerance);
      else balanceRanges(plan);
    }
  } else if (shouldAdapt && plan.hasLoad) {
    plan.setChurnBudget(
      maxMoves ?? Math.max(DEFAULT_MOVES_PER_ROUND, plan.nodes.length),
      plan.curve.totalLoad * MAX_LOAD_SHARE_PER_ROUND,
    );
    balanceKeysAndLoad(plan, tolerance);
    const mergeSteps = mergeColdShards(plan);
    // Merges take priority; otherwise a narrow shard between 2 nodes' shards would oscillate between those nodes.
    if (plan.moveCount === 0 && mergeSteps.length === 0) moveNarrowColdShards(plan);
    return [...plan.buildSteps(), ...mergeSteps];
  }
  return plan.buildSteps();
}

export function isUnderLoad(table: ShardTable, load: RingLoad | undefined): boolean {
  return createPlanBuilder(table, load).hasLoad;
}

/** Treats the load of an idle cluster as 0. */
function createPlanBuilder(table: ShardTable, load: RingLoad | undefined): PlanBuilder {
  if (load) {
    const plan = new PlanBuilder(table, new LoadCurve(table.shards, load));
    const unownedLoad = plan.curve.totalLoad - sumBy(plan.nodes, (node) => node.load);
    const { idleLoad = DEFAULT_IDLE_LOAD } = load;
    if (unownedLoad >= idleLoad || plan.nodes.some((node) => node.load >= idleLoad)) return plan;
  }
  return new PlanBuilder(table, new LoadCurve([{ start: 0 }], NO_LOAD));
}

/**
 * Returns whether any new node ends up with a movable shard. A node whose pinned shards already fill its share never
 * does, and must not prevent the other nodes from being balanced.
 */
function assignToNewNodes(plan: PlanBuilder): boolean {
  const newNodes = plan.nodes.filter(
    (node) => (node.movableFragments.size === 0 || node.warmUpRound !== undefined) && !node.outdated,
  );
  if (newNodes.length === 0 || newNodes.length === plan.nodes.length) return false;
  assignRangesToNewNodes(plan, newNodes);
  if (plan.hasLoad) assignKeysToNewNodes(plan, newNodes);
  return newNodes.some((node) => node.movableFragments.size > 0);
}

function balanceKeysAndLoad(plan: PlanBuilder, tolerance: number): void {
  isolateDominantKeys(plan);
  spreadHeavyKeys(plan, tolerance);
  balanceLoad(plan, tolerance);
}
