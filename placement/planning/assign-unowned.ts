import { RING_SIZE } from "../ring.ts";
import { getTargetOwner, isAssignable, type ShardTable } from "../shard-table.ts";
import { findMinBy } from "./find-min.ts";
import { getWidth, type PlanBuilder } from "./plan-builder.ts";

/** The weight of range width relative to load in a shard's cost. It is enough to spread shards with no load too. */
const WIDTH_COST_FACTOR = 0.1;

/** Whether `assignUnownedShards` would change nothing. It takes 1 pass, because every reconciliation calls it. */
export function isFullyAssigned(table: ShardTable): boolean {
  const activeNodes = table.nodes.filter((node) => node.state === "active");
  if (activeNodes.length === 0) return table.shards.every((shard) => getTargetOwner(shard) === null);
  const namesByIncarnation = new Map<string | null, string>(
    activeNodes.map((node) => [node.incarnation, node.name]),
  );
  const assignableNames = new Set(activeNodes.filter(isAssignable).map((node) => node.name));
  return table.shards.every((shard) => {
    const ownerName = namesByIncarnation.get(getTargetOwner(shard));
    const { pin } = shard;
    return ownerName !== undefined && (pin === undefined || pin === ownerName || !assignableNames.has(pin));
  });
}

/** Assigns pinned shards to their node, then each shard without an active owner to the least loaded node. */
export function assignShardsWithoutActiveOwner(plan: PlanBuilder): void {
  const nodesByName = new Map(plan.assignableNodes.toReversed().map((node) => [node.name, node]));
  for (const fragment of plan.fragments) {
    const { pin } = fragment.shard;
    const target = pin === undefined ? undefined : nodesByName.get(pin);
    if (target && fragment.node?.name !== pin) plan.assignFragment(fragment, target, "pinned to this node");
  }

  const getCost = (load: number, width: number) =>
    plan.hasLoad ? load / plan.curve.totalLoad + (WIDTH_COST_FACTOR * width) / RING_SIZE : width;
  const unowned = plan.fragments
    .filter((fragment) => !fragment.node)
    .map((fragment) => ({ fragment, cost: getCost(fragment.load, getWidth(fragment)) }))
    .sort((a, b) => b.cost - a.cost);
  const tableIncarnations = new Set<string | null>(plan.table.nodes.map((node) => node.incarnation));
  for (const { fragment, cost } of unowned) {
    const target = findMinBy(
      plan.assignableNodes,
      (node) => (getCost(node.load, node.width) + cost / 2) / node.weight,
    );
    const reason = tableIncarnations.has(getTargetOwner(fragment.shard)) ? "owner is draining" : "no owner";
    plan.assignFragment(fragment, target, target ? reason : "no node is active");
  }
}
