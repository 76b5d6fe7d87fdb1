/** Balances the ring by range width, in chunks. Chunk widths are powers of 2, so splits are aligned and few. */
import { sumBy } from "../../core/collections/sum.ts";
import { RING_SIZE } from "../ring.ts";
import { INITIAL_SHARD_WIDTH, MAX_SHARDS } from "../shard-table.ts";
import { computeFairShares, computeIdealLoadShares, type FairShares } from "./fair-shares.ts";
import { findMinBy } from "./find-min.ts";
import { getWidth, isWholeFragment, type PlanBuilder, type PlannedNode, type Slice } from "./plan-builder.ts";

/** Reserves half of `MAX_SHARDS` for splits that are caused by load. */
const MIN_CHUNK_WIDTH = RING_SIZE / (MAX_SHARDS / 2);
const CHUNKS_PER_SHARE = 16;
/** Twice the error that `balanceRanges` leaves, so a table stays balanced when a join halves the chunk width. */
const TOLERANCE_IN_CHUNKS = 2;
const MAX_NEW_NODE_OVERSHOOT = 1.1;
/** Keeps every source's spare width above 0, for the case that no source has excess load. */
const MIN_SPARE_FRACTION = 0.001;

export function getChunkWidth(shareWidth: number): number {
  const width = 2 ** Math.floor(Math.log2(shareWidth / CHUNKS_PER_SHARE));
  return Math.min(INITIAL_SHARD_WIDTH, Math.max(MIN_CHUNK_WIDTH, width));
}

function computeWidthShares(plan: PlanBuilder): FairShares {
  return computeFairShares(plan.nodes, RING_SIZE, (node) => node.pinnedWidth);
}

/** Returns up to `chunkWidth` from the end of each movable fragment, except those of width 1, which isolate a key. */
function listChunks(plan: PlanBuilder, node: PlannedNode, chunkWidth: number): Slice[] {
  return [...node.movableFragments]
    .filter((fragment) => getWidth(fragment) > 1)
    .map((fragment) =>
      plan.createSlice(
        fragment,
        plan.canSplit ? Math.max(fragment.start, fragment.end - chunkWidth) : fragment.start,
      ),
    );
}

/** Prefers the widest chunk, then the narrowest fragment, so that splits are rare and adjacent to the previous one. */
function getSplitCost(chunk: Slice): number {
  return -getWidth(chunk) + (isWholeFragment(chunk) ? 0 : getWidth(chunk.fragment) / RING_SIZE);
}

export function balanceRanges(plan: PlanBuilder): void {
  const shares = computeWidthShares(plan);
  const getExcess = (node: PlannedNode) => node.width - shares.get(node);
  const getNodeChunkWidth = (node: PlannedNode) => getChunkWidth(shares.get(node));
  if (plan.nodes.every((node) => Math.abs(getExcess(node)) <= TOLERANCE_IN_CHUNKS * getNodeChunkWidth(node)))
    return;

  const sources = new Set(plan.nodes);
  const minChunkWidth = Math.min(...plan.nodes.map(getNodeChunkWidth));
  while (plan.hasChurnBudget) {
    const source = findMinBy(sources, (node) => -getExcess(node));
    const target = findMinBy(plan.assignableNodes, getExcess);
    if (!source || !target) return;
    // Moving a chunk narrower than `excessGap` reduces the sum of squared errors, so the loop terminates.
    const excessGap = getExcess(source) - getExcess(target);
    if (excessGap <= minChunkWidth) return;
    const preferredWidth = Math.min(getNodeChunkWidth(source), getNodeChunkWidth(target));
    const chunks = listChunks(plan, source, preferredWidth < excessGap ? preferredWidth : minChunkWidth);
    const bestChunk = findMinBy(chunks, (chunk) =>
      getWidth(chunk) < excessGap ? getSplitCost(chunk) : Infinity,
    );
    if (bestChunk) plan.moveSlice(bestChunk, target, "balances ring shares");
    else sources.delete(source);
  }
}

/** Gives each of `newNodes` its share of the ring, choosing chunks that also bring it close to its share of the load. */
export function assignRangesToNewNodes(plan: PlanBuilder, newNodes: readonly PlannedNode[]): void {
  const shares = computeWidthShares(plan);
  const loadShares = computeIdealLoadShares(plan);
  const getDeficit = (node: PlannedNode) => shares.get(node) - node.width;
  const getNodeChunkWidth = (node: PlannedNode) => getChunkWidth(shares.get(node));
  const targets = new Set(newNodes);
  const sources = new Set(plan.nodes).difference(targets);
  // Under load, widths differ in order to balance load, so each source contributes in proportion to its excess load.
  const getSpareWidth = (node: PlannedNode) =>
    (node.width - node.pinnedWidth) *
    Math.max(MIN_SPARE_FRACTION, 1 - loadShares.get(node) / (node.load || Number.EPSILON));
  const movedFraction = sumBy(newNodes, getDeficit) / sumBy(sources, getSpareWidth);
  const finalWidths = new Map(
    [...sources].map((node) => [
      node,
      plan.hasLoad ? node.width - movedFraction * getSpareWidth(node) : shares.get(node),
    ]),
  );

  while (plan.hasChurnBudget) {
    const source = findMinBy(
      sources,
      (node) => (finalWidths.get(node)! - node.width) / getNodeChunkWidth(node),
    );
    const target = findMinBy(targets, (node) => -getDeficit(node));
    if (!source || !target) return;
    const chunkWidth = Math.min(getNodeChunkWidth(target), getNodeChunkWidth(source));
    const widthLimit = Math.min(
      2 * getDeficit(target),
      MAX_NEW_NODE_OVERSHOOT * shares.get(target) - target.width,
    );
    if (widthLimit <= chunkWidth) {
      targets.delete(target);
      continue;
    }
    // The load per unit of width at which the target would reach both of its shares together.
    const idealDensity = (loadShares.get(target) - target.load) / getDeficit(target);
    const getDensityError = (chunk: Slice) => Math.abs(chunk.load / getWidth(chunk) - idealDensity);
    const chunks = listChunks(plan, source, chunkWidth).filter((chunk) => getWidth(chunk) < widthLimit);
    const maxWidth = chunks.reduce((max, chunk) => Math.max(max, getWidth(chunk)), 0);
    const wideChunks = chunks.filter((chunk) => 2 * getWidth(chunk) > maxWidth);
    const bestChunk = findMinBy(wideChunks, plan.hasLoad ? getDensityError : getSplitCost);
    if (bestChunk) plan.moveSlice(bestChunk, target, `${target.name} joined`);
    else sources.delete(source);
  }
}
