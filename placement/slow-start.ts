/**
 * A node that joins under load has cold JIT code, connection pools and entities, so its share is raised in
 * `ROUND_COUNT` rounds. The round is stored in the table, so a new coordinator resumes it. Unowned shards are always
 * assigned immediately.
 */
import type { RingLoad } from "./load.ts";
import { isUnderLoad, planPlacement } from "./planner.ts";
import { isAssignable, type ShardTable, type TableNode } from "./shard-table.ts";
import type { Step } from "./steps.ts";

const ROUND_COUNT = 4;

export const isWarmingUp = (table: ShardTable) => table.nodes.some((node) => node.warmUpRound !== undefined);

function setWarmUpRound(node: TableNode, warmUpRound: number): TableNode {
  const { warmUpRound: _, ...warmNode } = node;
  return warmUpRound < ROUND_COUNT ? { ...warmNode, warmUpRound } : warmNode;
}

/** Plans 1 round for `newIncarnations` and for the nodes that are still warming up. */
export function planWarmUpRound(
  table: ShardTable,
  newIncarnations: ReadonlySet<string>,
  load: RingLoad | undefined,
): { table: ShardTable; steps: Step[] } {
  const owners = new Set(table.shards.map((shard) => shard.owner));
  const isCold = ({ warmUpRound, incarnation }: TableNode) =>
    warmUpRound !== undefined || (newIncarnations.has(incarnation) && !owners.has(incarnation));
  const isGradual =
    table.nodes.some((node) => isAssignable(node) && !isCold(node)) && isUnderLoad(table, load);
  const getNextRound = (node: TableNode) =>
    isGradual && isCold(node) && isAssignable(node) ? (node.warmUpRound ?? 0) + 1 : ROUND_COUNT;
  // A node in its last round keeps its previous `warmUpRound` here, so the planner still treats it as new.
  const scaledNodes = table.nodes.map((node): TableNode => {
    const round = getNextRound(node);
    return round < ROUND_COUNT
      ? { ...node, warmUpRound: round, weight: (node.weight * round) / ROUND_COUNT }
      : node;
  });
  return {
    table: { ...table, nodes: table.nodes.map((node) => setWarmUpRound(node, getNextRound(node))) },
    steps: planPlacement({ ...table, nodes: scaledNodes }, { goal: "balance", load }),
  };
}
