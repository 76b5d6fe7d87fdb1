import { sumBy } from "../../core/collections/sum.ts";
import type { LoadCurve } from "../load.ts";
import { getShardEnd } from "../ring.ts";
import {
  getTargetOwner,
  isAssignable,
  MAX_SHARDS,
  type Shard,
  type ShardTable,
  type TableNode,
} from "../shard-table.ts";
import type { Step } from "../steps.ts";

/** Leaves 256 shards of headroom, so that an operator can still split and isolate. */
const MAX_PLANNED_SHARDS = MAX_SHARDS - 256;
const NOISE_DEVIATIONS = 5;

/** An active node, with the totals of the fragments that the plan assigns to it. */
export interface PlannedNode extends Readonly<TableNode> {
  /** Its fragments that are not pinned. */
  readonly movableFragments: Set<ShardFragment>;
  width: number;
  load: number;
  pinnedWidth: number;
  pinnedLoad: number;
}

interface HashRange {
  start: number;
  /** Exclusive. */
  end: number;
}

/** All or part of one of the table's shards. */
export interface ShardFragment extends HashRange {
  readonly shard: Shard;
  load: number;
  node: PlannedNode | undefined;
  moveReason: string;
  /** Set if it must become a separate shard even if it does not move. */
  splitReason?: string;
}

/** A candidate for a move: a subrange of `fragment` that has not been split off yet. */
export interface Slice extends HashRange {
  fragment: ShardFragment;
  load: number;
}

export function getWidth({ start, end }: HashRange): number {
  return end - start;
}

export function isWholeFragment(slice: Slice): boolean {
  return getWidth(slice) === getWidth(slice.fragment);
}

/** A mutable model of the table. Only the net change becomes steps, so no shard moves twice or is split needlessly. */
export class PlanBuilder {
  readonly table: ShardTable;
  readonly curve: LoadCurve;
  /** The active nodes, oldest first. */
  readonly nodes: readonly PlannedNode[];
  /** Newest first, so that ties go to the nodes that a rolling restart stops last. */
  readonly assignableNodes: readonly PlannedNode[];
  /** One for each of the table's shards, at the same index, followed by those that were split off. */
  readonly fragments: ShardFragment[];
  moveCount = 0;
  readonly #variancePerLoad: ReadonlyMap<PlannedNode, number>;
  #maxMoveCount = Infinity;
  #remainingLoadBudget = Infinity;

  constructor(table: ShardTable, curve: LoadCurve) {
    this.table = table;
    this.curve = curve;
    this.nodes = table.nodes.filter((node) => node.state === "active").map(createPlannedNode);
    this.assignableNodes = this.nodes.filter(isAssignable).reverse();
    const nodesByIncarnation = new Map<string | null, PlannedNode>(
      this.nodes.map((node) => [node.incarnation, node]),
    );
    this.fragments = table.shards.map((shard, index) => {
      const end = getShardEnd(table.shards, index);
      const load = curve.getLoadBetween(shard.start, end);
      const fragment: ShardFragment = {
        shard,
        start: shard.start,
        end,
        load,
        node: undefined,
        moveReason: "",
      };
      this.assignFragment(fragment, nodesByIncarnation.get(getTargetOwner(shard)), "");
      return fragment;
    });
    this.#variancePerLoad = this.#computeVariancePerLoad();
  }

  get hasLoad(): boolean {
    return this.curve.totalLoad > 0;
  }

  get meanNodeLoad(): number {
    return this.curve.totalLoad / this.nodes.length;
  }

  get hasChurnBudget(): boolean {
    return this.moveCount < this.#maxMoveCount && this.#remainingLoadBudget > 0;
  }

  /** Splitting off a slice adds up to 2 fragments. */
  get canSplit(): boolean {
    return this.fragments.length + 2 <= MAX_PLANNED_SHARDS;
  }

  /** Returns the sampling noise of `load`, if it consists of calls like those that `node` had before the plan. */
  getStandardDeviation(node: PlannedNode, load: number): number {
    return Math.sqrt(Math.max(0, load) * this.#variancePerLoad.get(node)!);
  }

  /** Returns the excess over `fairLoad` that is no imbalance. `noisyLoad` is the part that sampling noise affects. */
  getMargin(node: PlannedNode, fairLoad: number, tolerance: number, noisyLoad = fairLoad): number {
    return Math.hypot(tolerance * fairLoad, NOISE_DEVIATIONS * this.getStandardDeviation(node, noisyLoad));
  }

  setChurnBudget(maxMoveCount: number, maxMovedLoad: number): void {
    this.#maxMoveCount = maxMoveCount;
    this.#remainingLoadBudget = maxMovedLoad;
  }

  /** Does not count against the churn budget. */
  assignFragment(fragment: ShardFragment, target: PlannedNode | undefined, reason: string): void {
    updateNodeTotals(fragment, -1);
    fragment.node = target;
    fragment.moveReason = reason;
    updateNodeTotals(fragment, 1);
  }

  moveSlice(slice: Slice, target: PlannedNode, reason: string): void {
    this.assignFragment(this.splitOff(slice), target, reason);
    this.moveCount++;
    this.#remainingLoadBudget -= slice.load;
  }

  createSlice(fragment: ShardFragment, start = fragment.start, end = fragment.end): Slice {
    const isWhole = start === fragment.start && end === fragment.end;
    return { fragment, start, end, load: isWhole ? fragment.load : this.curve.getLoadBetween(start, end) };
  }

  /** Returns a slice of width 1 for each hot key in the node's movable fragments. */
  getKeySlices(node: PlannedNode): Slice[] {
    return [...node.movableFragments].flatMap((fragment) =>
      this.curve
        .getKeysBetween(fragment.start, fragment.end)
        .map(({ keyHash, load }) => ({ fragment, start: keyHash, end: keyHash + 1, load })),
    );
  }

  canSplitOff(slice: Slice): boolean {
    return this.canSplit || isWholeFragment(slice);
  }

  /** Makes the slice a fragment. Other slices of the same fragment stay valid only if they precede this one. */
  splitOff({ fragment, start, end }: Slice): ShardFragment {
    if (end < fragment.end) this.#splitFragment(fragment, end);
    return start > fragment.start ? this.#splitFragment(fragment, start) : fragment;
  }

  buildSteps(): Step[] {
    const splitSteps: Step[] = [];
    const moveSteps: Step[] = [];
    const sortedFragments = this.fragments.toSorted((a, b) => a.start - b.start);
    for (const [index, fragment] of sortedFragments.entries()) {
      const previous = sortedFragments[index - 1];
      if (previous?.shard === fragment.shard) {
        const splitReason = fragment.splitReason ?? previous.splitReason;
        if (splitReason === undefined && previous.node === fragment.node) continue;
        const reason = splitReason ?? "only part of the shard moves";
        splitSteps.push({ kind: "split", at: fragment.start, reason });
      }
      const to = fragment.node?.incarnation ?? null;
      if (to !== getTargetOwner(fragment.shard))
        moveSteps.push({ kind: "move", start: fragment.start, to, reason: fragment.moveReason });
    }
    return [...splitSteps, ...moveSteps];
  }

  /** It is per node, so that 1 entity with rare, expensive calls does not keep the other nodes from being balanced. */
  #computeVariancePerLoad(): Map<PlannedNode, number> {
    const { shardVariances, totalLoad } = this.curve;
    const clusterRatio = sumBy(shardVariances, (variance) => variance) / (totalLoad || 1);
    const indexesByNode = Map.groupBy(this.fragments.keys(), (index) => this.fragments[index]!.node);
    return new Map(
      this.nodes.map((node) => {
        const variance = sumBy(indexesByNode.get(node) ?? [], (index) => shardVariances[index] ?? 0);
        // Every node's fair share has the noise of the total.
        return [
          node,
          node.load > 0 ? Math.max(variance / node.load, clusterRatio / this.nodes.length) : clusterRatio,
        ];
      }),
    );
  }

  /** Truncates `fragment` at `keyHash`, and returns the remainder as a new fragment. */
  #splitFragment(fragment: ShardFragment, keyHash: number): ShardFragment {
    const remainder = { ...fragment, start: keyHash, load: this.curve.getLoadBetween(keyHash, fragment.end) };
    fragment.end = keyHash;
    fragment.load = this.curve.getLoadBetween(fragment.start, keyHash);
    fragment.node?.movableFragments.add(remainder);
    this.fragments.push(remainder);
    return remainder;
  }
}

function createPlannedNode(node: TableNode): PlannedNode {
  return { movableFragments: new Set(), width: 0, load: 0, pinnedWidth: 0, pinnedLoad: 0, ...node };
}

/** Adds `fragment` to its node's totals, or subtracts it if `sign` is -1. */
function updateNodeTotals(fragment: ShardFragment, sign: 1 | -1): void {
  const { node } = fragment;
  if (!node) return;
  node.width += sign * getWidth(fragment);
  node.load += sign * fragment.load;
  if (fragment.shard.pin !== undefined) {
    node.pinnedWidth += sign * getWidth(fragment);
    node.pinnedLoad += sign * fragment.load;
  } else if (sign > 0) node.movableFragments.add(fragment);
  else node.movableFragments.delete(fragment);
}
