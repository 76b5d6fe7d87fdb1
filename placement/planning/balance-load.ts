/**
 * Moves load from nodes above their fair share to nodes below it, with hysteresis.
 *
 * A node's margin combines the tolerance and the sampling noise. Nothing moves until some node deviates by more than 1
 * margin. Then every node that deviates by more than 0.5 margins is brought to within `TARGET_ERROR` of its share, so
 * noise alone is unlikely to trigger another round.
 */
import { computeFairShares, computeIdealLoadShares } from "./fair-shares.ts";
import { findMinBy } from "./find-min.ts";
import { getIndivisibleLoad } from "./heavy-keys.ts";
import { isWholeFragment, type PlanBuilder, type PlannedNode, type Slice } from "./plan-builder.ts";

/** A fraction of the node's fair share. */
const TARGET_ERROR = 0.01;
/** An underloaded node delays no call, so its margin is this many times that of an overloaded node. */
const UNDERLOAD_MARGIN_FACTOR = 4;
/** A slice that requires a split must fit this many times better than a whole fragment. */
const SPLIT_PENALTY = 1.25;
/** A move must carry at least this fraction of `idealLoad`. */
const MIN_MOVE_FRACTION = 0.001;
/** A smaller fraction of the total load is floating-point error, which no move would remove. */
const ROUNDING_ERROR = 1e-9;

/** Returns the slice whose load is closest to `idealLoad`, among those with at most `maxLoad`. */
function findBestSlice(plan: PlanBuilder, slices: Slice[], idealLoad: number, maxLoad: number) {
  return findMinBy(slices, (slice) => {
    if (slice.load <= idealLoad * MIN_MOVE_FRACTION || slice.load > maxLoad || !plan.canSplitOff(slice))
      return Infinity;
    const error = slice.load <= idealLoad ? idealLoad / slice.load : (slice.load / idealLoad) ** 2;
    return isWholeFragment(slice) ? error : error * SPLIT_PENALTY;
  });
}

function listCandidateSlices(plan: PlanBuilder, node: PlannedNode, idealLoad: number): Slice[] {
  const { curve } = plan;
  const slices = plan.getKeySlices(node);
  for (const fragment of node.movableFragments) {
    slices.push(plan.createSlice(fragment));
    if (fragment.load <= idealLoad) continue;
    // The range before a heavy key may have almost no load, so a slice also starts after each heavy key.
    const heavyKeys = curve
      .getKeysBetween(fragment.start, fragment.end)
      .filter((key) => key.load > idealLoad);
    for (const start of [fragment.start, ...heavyKeys.map((key) => key.keyHash + 1)])
      slices.push(
        plan.createSlice(fragment, start, Math.min(fragment.end, curve.findRangeEnd(start, idealLoad))),
      );
  }
  return slices;
}

export function balanceLoad(plan: PlanBuilder, tolerance: number): void {
  const { nodes, curve } = plan;
  const shares = computeFairShares(nodes, curve.totalLoad, (node) => getIndivisibleLoad(plan, node));
  const getExcess = (node: PlannedNode) => node.load - shares.get(node);
  const getRelativeExcess = (node: PlannedNode) => getExcess(node) / (shares.get(node) || Number.EPSILON);
  const getMargin = (node: PlannedNode) => {
    // A share that equals the node's indivisible load varies with that load, so only the excess has noise.
    const isAtFloor = shares.get(node) > shares.perWeight * node.weight;
    const noisyLoad = isAtFloor ? getExcess(node) : shares.get(node);
    return Math.hypot(
      plan.getMargin(node, shares.get(node), tolerance, noisyLoad),
      MIN_MOVE_FRACTION * plan.meanNodeLoad,
    );
  };
  const getDeviationInMargins = (node: PlannedNode) =>
    Math.max(getExcess(node), -getExcess(node) / UNDERLOAD_MARGIN_FACTOR) / getMargin(node);
  if (nodes.every((node) => getDeviationInMargins(node) <= 1)) return;

  const nodesToCorrect = new Set(nodes.filter((node) => getDeviationInMargins(node) > 0.5));
  const needsCorrection = (node: PlannedNode) =>
    nodesToCorrect.has(node) && Math.abs(getExcess(node)) > TARGET_ERROR * shares.get(node);
  const sources = new Set(nodes);
  while (plan.hasChurnBudget) {
    const aboveShare = [...sources].filter((node) => getExcess(node) > 0);
    const belowShare = plan.assignableNodes.filter((node) => getExcess(node) < 0);
    const overloaded = findMinBy(aboveShare.filter(needsCorrection), (node) => -getRelativeExcess(node));
    const source = overloaded ?? findMinBy(aboveShare, (node) => -getRelativeExcess(node));
    const target = findMinBy(overloaded ? belowShare : belowShare.filter(needsCorrection), getExcess);
    if (!source || !target) return;

    const idealLoad = Math.min(
      -getExcess(target),
      getExcess(source) + (TARGET_ERROR / 2) * shares.get(source),
    );
    if (idealLoad < curve.totalLoad * ROUNDING_ERROR) return;
    // A slice may exceed `idealLoad` only if the target's new excess stays 0.5 margins below the source's current one.
    const maxTargetExcess = Math.min(getExcess(source), getRelativeExcess(source) * shares.get(target));
    const maxLoad = Math.max(idealLoad, maxTargetExcess - getExcess(target) - getMargin(target) / 2);
    const slice = findBestSlice(plan, listCandidateSlices(plan, source, idealLoad), idealLoad, maxLoad);
    if (!slice) {
      sources.delete(source);
      continue;
    }
    plan.moveSlice(
      slice,
      target,
      overloaded ? `${source.name} is overloaded` : `${target.name} is underloaded`,
    );
    if (getDeviationInMargins(target) > 0.5) nodesToCorrect.add(target);
  }
}

/** Raises `newNodes` to their share of the load by moving single keys, which does not change their share of the ring. */
export function assignKeysToNewNodes(plan: PlanBuilder, newNodes: readonly PlannedNode[]): void {
  const shares = computeIdealLoadShares(plan);
  const getExcess = (node: PlannedNode) => node.load - shares.get(node);
  const sources = new Set(plan.nodes).difference(new Set(newNodes));
  while (plan.hasChurnBudget) {
    const source = findMinBy(sources, (node) => -getExcess(node));
    const target = findMinBy(newNodes, getExcess)!;
    const deficit = -getExcess(target);
    const allowedError = TARGET_ERROR * shares.get(target);
    if (!source || getExcess(source) <= 0 || deficit <= allowedError) return;
    const idealLoad = Math.min(deficit, getExcess(source));
    const maxLoad = Math.min(deficit + allowedError, getExcess(source) + deficit - allowedError);
    const keys = plan.getKeySlices(source).filter((key) => key.load > allowedError / 2);
    const bestKey = findBestSlice(plan, keys, idealLoad, maxLoad);
    if (bestKey) plan.moveSlice(bestKey, target, `${target.name} joined`);
    else sources.delete(source);
  }
}
