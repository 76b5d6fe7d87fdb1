/** Places the keys that are too heavy to treat as divisible load. This runs before `balanceLoad` distributes the rest. */
import { computeIdealLoadShares } from "./fair-shares.ts";
import { findMinBy } from "./find-min.ts";
import type { PlanBuilder, PlannedNode, Slice } from "./plan-builder.ts";

/** These 3 are fractions of the mean node load. */
const DOMINANT_KEY_SHARE = 0.25;
const HEAVY_KEY_SHARE = 0.03;
const MIN_GAIN_SHARE = 0.01;
/** A move's gain compares the maximum of many noisy loads with the minimum, so it must exceed this many deviations. */
const MIN_GAIN_DEVIATIONS = 8;

function getHeavyKeys(plan: PlanBuilder, node: PlannedNode): Slice[] {
  return plan.getKeySlices(node).filter((key) => key.load > HEAVY_KEY_SHARE * plan.meanNodeLoad);
}

/**
 * Heaviest first, except that the hottest key is last, because moving it would delay the most calls. Keys that differ
 * only by noise are in hash order: moving those that measured highest would leave the node with underestimated ones.
 */
function listKeysInMoveOrder(plan: PlanBuilder, node: PlannedNode): Slice[] {
  const [hottest, ...keys] = getHeavyKeys(plan, node).sort((a, b) => b.load - a.load);
  const maxLoad = keys[0]?.load ?? 0;
  const minTiedLoad = maxLoad - plan.getMargin(node, maxLoad, 0);
  const getRank = (key: Slice) => Math.min(key.load, minTiedLoad);
  keys.sort((a, b) => getRank(b) - getRank(a) || a.start - b.start);
  return hottest ? [...keys, hottest] : [];
}

/** Returns the load of the node's pinned shards and heavy keys. */
export function getIndivisibleLoad(plan: PlanBuilder, node: PlannedNode): number {
  return getHeavyKeys(plan, node).reduce((sum, key) => sum + key.load, node.pinnedLoad);
}

export function isolateDominantKeys(plan: PlanBuilder): void {
  // In reverse, because `splitOff` invalidates the slices that follow its argument.
  for (const key of plan.nodes.flatMap((node) => plan.getKeySlices(node)).reverse()) {
    const threshold =
      DOMINANT_KEY_SHARE * plan.meanNodeLoad + plan.getStandardDeviation(key.fragment.node!, key.load);
    if (key.load > threshold && plan.canSplit) plan.splitOff(key).splitReason = "isolates a dominant key";
  }
}

/** Separates heavy keys whose sum overloads their node. A single heavy key moves only to a node of greater weight. */
export function spreadHeavyKeys(plan: PlanBuilder, tolerance: number): void {
  const fairLoadPerWeight = computeIdealLoadShares(plan).perWeight;
  const indivisibleLoads = new Map(plan.nodes.map((node) => [node, getIndivisibleLoad(plan, node)]));
  const getLoadPerWeight = (node: PlannedNode, addedLoad = 0) =>
    (indivisibleLoads.get(node)! + addedLoad) / node.weight;

  const tryMoveKey = (source: PlannedNode): boolean => {
    const noise = MIN_GAIN_DEVIATIONS * plan.getStandardDeviation(source, indivisibleLoads.get(source)!);
    // Noise cannot reverse a move that leaves its target within its share.
    const maxLoadPerWeight = Math.min(
      getLoadPerWeight(source, -MIN_GAIN_SHARE * plan.meanNodeLoad),
      Math.max(fairLoadPerWeight, getLoadPerWeight(source, -noise)),
    );
    for (const key of listKeysInMoveOrder(plan, source)) {
      if (!plan.canSplitOff(key)) continue;
      const getLoadWithKey = (node: PlannedNode) => getLoadPerWeight(node, key.load);
      const candidates = plan.assignableNodes.filter((node) => getLoadWithKey(node) < maxLoadPerWeight);
      const withinFairShare = candidates.filter((node) => getLoadWithKey(node) <= fairLoadPerWeight);
      const target =
        findMinBy(withinFairShare, (node) => (node.load + key.load) / node.weight) ??
        findMinBy(candidates, getLoadWithKey);
      if (!target) continue;
      plan.moveSlice(key, target, `separates hot keys that overload ${source.name}`);
      indivisibleLoads.set(source, indivisibleLoads.get(source)! - key.load);
      indivisibleLoads.set(target, indivisibleLoads.get(target)! + key.load);
      return true;
    }
    return false;
  };

  const isOverloaded = (node: PlannedNode) => {
    const fairLoad = fairLoadPerWeight * node.weight;
    return indivisibleLoads.get(node)! - fairLoad > plan.getMargin(node, fairLoad, tolerance);
  };
  const sources = new Set(plan.nodes.filter(isOverloaded));
  while (plan.hasChurnBudget) {
    const source = findMinBy(sources, (node) => -getLoadPerWeight(node));
    if (!source || getLoadPerWeight(source) <= fairLoadPerWeight * (1 + tolerance)) return;
    if (!tryMoveKey(source)) sources.delete(source);
  }
}
