import { sumBy } from "../../core/collections/sum.ts";
import type { PlanBuilder, PlannedNode } from "./plan-builder.ts";

export interface FairShares {
  /** The share per unit of weight of the nodes whose floor does not exceed it. */
  perWeight: number;
  get(node: PlannedNode): number;
}

/** Divides `total` by weight (water-filling). No node's share is below its floor, the amount that cannot move off it. */
export function computeFairShares(
  nodes: readonly PlannedNode[],
  total: number,
  getFloor: (node: PlannedNode) => number,
): FairShares {
  const floors = nodes.map((node) => ({ node, floor: getFloor(node), weight: node.weight }));
  floors.sort((a, b) => b.floor / b.weight - a.floor / a.weight);
  let remainingTotal = total;
  let remainingWeight = sumBy(floors, ({ weight }) => weight);
  for (const { floor, weight } of floors.slice(0, -1)) {
    if (floor / weight <= remainingTotal / remainingWeight) break;
    remainingTotal -= floor;
    remainingWeight -= weight;
  }
  const perWeight = Math.max(0, remainingTotal / remainingWeight);
  const shares = new Map(
    floors.map(({ node, floor, weight }) => [node, Math.max(floor, perWeight * weight)]),
  );
  return { perWeight, get: (node) => shares.get(node)! };
}

/** Computes the load shares that are reachable if only pinned shards and each node's hottest key cannot move. */
export function computeIdealLoadShares(plan: PlanBuilder): FairShares {
  return computeFairShares(plan.nodes, plan.curve.totalLoad, (node) =>
    plan.getKeySlices(node).reduce((floor, key) => Math.max(floor, key.load), node.pinnedLoad),
  );
}
