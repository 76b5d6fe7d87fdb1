/** Reverts the splits that the load no longer requires. The boundaries of the initial 256 shards are never removed. */
import { getShardEnd, RING_SIZE } from "../ring.ts";
import { getTargetOwner, INITIAL_SHARD_WIDTH, MAX_SHARDS } from "../shard-table.ts";
import type { Step } from "../steps.ts";
import { getChunkWidth } from "./balance-ranges.ts";
import { getWidth, type PlanBuilder, type ShardFragment } from "./plan-builder.ts";

/** These 3 are fractions of the mean node load. Each is well below the load that would cause the reverse step. */
const MAX_MERGED_LOAD_SHARE = 0.125;
const COLD_KEY_SHARE = 0.001;
const COLD_NARROW_SHARD_SHARE = 0.01;

/** Above this shard count, shrinking the table justifies additional moves. */
const getFragmentationThreshold = (nodeCount: number) => Math.min(MAX_SHARDS * 0.75, 512 + 48 * nodeCount);

/** Yields the pairs of adjacent shards that the plan has not changed, and that may merge if they have the same owner. */
function* listMergeCandidates(plan: PlanBuilder): Generator<[lower: ShardFragment, upper: ShardFragment]> {
  const { shards } = plan.table;
  const isMergeable = (index: number) => {
    const { shard, end, node, splitReason } = plan.fragments[index]!;
    const isChanged = end !== getShardEnd(shards, index) || node?.incarnation !== getTargetOwner(shard);
    return !isChanged && splitReason === undefined && shard.pin === undefined && !shard.handoff;
  };
  for (let index = 1; index < shards.length; index++) {
    const { start, isManualSplit } = shards[index]!;
    if (start % INITIAL_SHARD_WIDTH !== 0 && !isManualSplit && isMergeable(index - 1) && isMergeable(index))
      yield [plan.fragments[index - 1]!, plan.fragments[index]!];
  }
}

export function mergeColdShards(plan: PlanBuilder): Step[] {
  const steps: Step[] = [];
  let lastMerged = { end: 0, load: 0 };
  for (const [lower, upper] of listMergeCandidates(plan)) {
    const mergedLoad = (lastMerged.end === upper.start ? lastMerged.load : lower.load) + upper.load;
    if (lower.node !== upper.node || mergedLoad > MAX_MERGED_LOAD_SHARE * plan.meanNodeLoad) continue;
    lastMerged = { end: upper.end, load: mergedLoad };
    steps.push({ kind: "merge", start: upper.start, reason: "both shards are cold" });
  }
  return steps;
}

/** Only shards with the same owner can merge, so a narrow cold shard first moves to the owner of its wider neighbor. */
export function moveNarrowColdShards(plan: PlanBuilder): void {
  const isFragmented = plan.table.shards.length > getFragmentationThreshold(plan.nodes.length);
  const maxWidth = isFragmented ? getChunkWidth(RING_SIZE / plan.nodes.length) / 2 : 1;
  const maxAddedLoad = (isFragmented ? COLD_NARROW_SHARD_SHARE : COLD_KEY_SHARE) * plan.meanNodeLoad;
  const addedLoads = new Map(plan.nodes.map((node) => [node, 0]));
  for (const [lower, upper] of listMergeCandidates(plan)) {
    if (!plan.hasChurnBudget) return;
    const [narrower, wider] = getWidth(lower) < getWidth(upper) ? [lower, upper] : [upper, lower];
    const target = wider.node!;
    if (target.outdated || narrower.node === target) continue;
    // A hot neighbor would not merge, and its owner should not receive more load.
    const wouldMerge = narrower.load + wider.load <= MAX_MERGED_LOAD_SHARE * plan.meanNodeLoad;
    const addedLoad = addedLoads.get(target)! + narrower.load;
    if (getWidth(narrower) > maxWidth || addedLoad > maxAddedLoad || !wouldMerge) continue;
    addedLoads.set(target, addedLoad);
    plan.moveSlice(plan.createSlice(narrower), target, "cold, and can merge with a shard on this node");
  }
}
