import { sumBy } from "../core/collections/sum.ts";
import { LoadCurve, NO_LOAD, type RingLoad } from "./load.ts";
import { getShardEnd, RING_SIZE } from "./ring.ts";
import { getTargetOwner, type ShardTable, type TableNode } from "./shard-table.ts";
import { applySteps, type Step } from "./steps.ts";

export interface NodeShare extends TableNode {
  shardCount: number;
  /** From 0 to 1. */
  ringShare: number;
  load: number;
}

export interface Balance {
  /** In table order. A shard with a handoff in progress counts towards its target. */
  nodes: NodeShare[];
  /** The highest ratio of an active node's load to its fair share; 1 is even. Without load, it compares ring shares. */
  imbalance: number;
}

export interface BalancePrediction {
  before: Balance;
  after: Balance;
  moveCount: number;
  /** The fraction of the ring that changes owner. */
  movedRingShare: number;
  movedLoad: number;
}

function computeBalance(table: ShardTable, curve: LoadCurve): Balance {
  const nodes = table.nodes.map((node): NodeShare => ({ ...node, shardCount: 0, ringShare: 0, load: 0 }));
  const nodesByIncarnation = new Map<string | null, NodeShare>(nodes.map((node) => [node.incarnation, node]));
  table.shards.forEach((shard, index) => {
    const node = nodesByIncarnation.get(getTargetOwner(shard));
    if (!node) return;
    const end = getShardEnd(table.shards, index);
    node.shardCount++;
    node.ringShare += (end - shard.start) / RING_SIZE;
    node.load += curve.getLoadBetween(shard.start, end);
  });
  const activeNodes = nodes.filter((node) => node.state === "active");
  const totalWeight = sumBy(activeNodes, (node) => node.weight);
  const getShare = (node: NodeShare) => (curve.totalLoad > 0 ? node.load / curve.totalLoad : node.ringShare);
  const ratios = activeNodes.map((node) => (getShare(node) * totalWeight) / node.weight);
  return { nodes, imbalance: Math.max(1, ...ratios) };
}

/** Predicts the effect of `steps`, assuming that `load`, measured on the shards of `table`, stays constant. */
export function predictBalance(
  table: ShardTable,
  steps: readonly Step[],
  load: RingLoad = NO_LOAD,
): BalancePrediction {
  const curve = new LoadCurve(table.shards, load);
  const nextTable = applySteps(table, steps);
  const movedStarts = new Set(steps.flatMap((step) => (step.kind === "move" ? [step.start] : [])));
  let movedRingShare = 0;
  let movedLoad = 0;
  nextTable.shards.forEach(({ start }, index) => {
    if (!movedStarts.has(start)) return;
    const end = getShardEnd(nextTable.shards, index);
    movedRingShare += (end - start) / RING_SIZE;
    movedLoad += curve.getLoadBetween(start, end);
  });
  return {
    before: computeBalance(table, curve),
    after: computeBalance(nextTable, curve),
    moveCount: movedStarts.size,
    movedRingShare,
    movedLoad,
  };
}
