/** Computes the next shard table, as a pure function of the current table and the member records read after it. */
import { isDeepStrictEqual } from "node:util";
import { reconcileIndexCatalog } from "../../placement/index-catalog.ts";
import type { RingLoad } from "../../placement/load.ts";
import { planPlacement } from "../../placement/planner.ts";
import { isFullyAssigned } from "../../placement/planning/assign-unowned.ts";
import type { ShardTable, TableNode } from "../../placement/shard-table.ts";
import { planWarmUpRound } from "../../placement/slow-start.ts";
import type { Step } from "../../placement/steps.ts";
import type { LiveNodes } from "../membership/member-records.ts";
import { advanceHandoff, getAssignableNodes } from "./handoff.ts";
import { updateNodeEligibility } from "./node-eligibility.ts";
import type { TableUpdate, TableUpdateCause } from "./table-update.ts";

const MAX_RESTARTED_UPTIME_MS = 10 * 60_000;
const RESTARTED_WEIGHT_FACTOR = 1.5;

/** Returns the live incarnations, oldest first: in table order, then new nodes by id, so that every node agrees. */
export function sortByJoinOrder(table: ShardTable, liveNodes: LiveNodes): string[] {
  const incarnations = new Set([
    ...table.nodes.map((node) => node.incarnation),
    ...[...liveNodes.keys()].sort(),
  ]);
  return [...incarnations].filter((incarnation) => liveNodes.has(incarnation));
}

/**
 * In a rolling restart, a shard that goes to a node that has not restarted yet soon moves again. Members do not
 * announce restarts, so a node counts as restarted if its uptime is under `MAX_RESTARTED_UPTIME_MS` and under half the
 * stopping node's. Its weight is raised for this plan only. A wrong guess costs some balance, and never safety.
 */
function preferRestartedNodes(table: ShardTable, liveNodes: LiveNodes, wallNow: number): ShardTable {
  const getUptimeMs = (node: TableNode) => wallNow - (node.joinedAt ?? 0);
  const stoppingNode = table.nodes.find((node) => liveNodes.get(node.incarnation)?.state === "draining");
  if (!stoppingNode) return table;
  const maxUptimeMs = Math.min(MAX_RESTARTED_UPTIME_MS, getUptimeMs(stoppingNode) / 2);
  const nodes = table.nodes.map((node) =>
    getUptimeMs(node) < maxUptimeMs ? { ...node, weight: node.weight * RESTARTED_WEIGHT_FACTOR } : node,
  );
  return { ...table, nodes };
}

function reconcileNodes(table: ShardTable, liveNodes: LiveNodes, wallNow: number): TableNode[] {
  const previousNodes = new Map(table.nodes.map((node) => [node.incarnation, node]));
  const nodes = sortByJoinOrder(table, liveNodes).map((incarnation): TableNode => {
    const { name, address, weight, state } = liveNodes.get(incarnation)!;
    const previous = previousNodes.get(incarnation);
    return {
      ...previous,
      incarnation,
      name,
      address,
      weight,
      state,
      joinedAt: previous?.joinedAt ?? wallNow,
    };
  });
  return updateNodeEligibility(nodes, table, liveNodes);
}

function getMembershipCauses(previousTable: ShardTable, nodes: readonly TableNode[]): TableUpdateCause[] {
  const previousStates = new Map(previousTable.nodes.map((node) => [node.incarnation, node.state]));
  const incarnations = new Set(nodes.map((node) => node.incarnation));
  const removals = previousTable.nodes
    .filter((node) => !incarnations.has(node.incarnation))
    .map(({ incarnation, name, state }): TableUpdateCause => {
      const wasDrained =
        state === "draining" && previousTable.shards.every((shard) => shard.owner !== incarnation);
      return { kind: wasDrained ? "leave" : "eviction", node: name };
    });
  const stateChanges = nodes
    .filter((node) => node.state !== previousStates.get(node.incarnation))
    .map(({ incarnation, name, state }): TableUpdateCause => {
      if (!previousStates.has(incarnation)) return { kind: "join", node: name };
      return { kind: state === "draining" ? "drain" : "recall", node: name };
    });
  return [...removals, ...stateChanges];
}

/** `table.version` is already incremented. Returns undefined if nothing changes. */
export function reconcileTable(
  table: ShardTable,
  liveNodes: LiveNodes,
  wallNow: number,
  getRingLoad: () => RingLoad | undefined,
  isWarmUpDue: boolean,
): TableUpdate | undefined {
  const nodes = reconcileNodes(table, liveNodes, wallNow);
  const assignableNodes = getAssignableNodes(nodes);
  const newNodes = assignableNodes.difference(getAssignableNodes(table.nodes));
  const warmingNodes = isWarmUpDue ? nodes.filter((node) => node.warmUpRound !== undefined) : [];
  const shards = table.shards.map((shard) =>
    advanceHandoff(shard, table.version, liveNodes, assignableNodes),
  );

  const indexes = reconcileIndexCatalog(table.indexes, [...liveNodes.values()], table.version);

  let nextTable: ShardTable = { ...table, nodes, shards, ...(indexes && { indexes }) };
  let steps: Step[] = [];
  if (newNodes.size > 0 || warmingNodes.length > 0)
    ({ table: nextTable, steps } = planWarmUpRound(nextTable, newNodes, getRingLoad()));
  else if (!isFullyAssigned(nextTable))
    steps = planPlacement(preferRestartedNodes(nextTable, liveNodes, wallNow), {
      goal: "assign",
      load: getRingLoad(),
    });

  const isChanged =
    steps.length > 0 ||
    indexes !== table.indexes ||
    shards.some((shard, index) => shard !== table.shards[index]) ||
    !isDeepStrictEqual(nextTable.nodes, table.nodes);
  if (!isChanged) return undefined;
  const warmUpCauses = warmingNodes.map(({ name }): TableUpdateCause => ({ kind: "warm-up", node: name }));
  return { table: nextTable, steps, causes: [...getMembershipCauses(table, nodes), ...warmUpCauses] };
}
