import type { ChangeResult } from "../admin/shard-operations.ts";
import { type ChangeGroup, groupChanges } from "../cluster/coordinator/change-summary.ts";
import { formatCount, formatNumber, formatPercent, formatRatio } from "../core/format.ts";
import { createBarRenderer } from "./bar-chart.ts";
import { formatTable } from "./table.ts";

export const CHANGE_HEADER = ["STEP", "SHARDS", "NODE", "RING", "REASON"];

export function formatChangeRow({ kind, count, shards, from, to, ringShare, reason }: ChangeGroup): string[] {
  const isMove = kind === "move";
  return [
    kind,
    count <= 2 ? shards.join(" ") : `${shards[0]} +${count - 1} more`,
    isMove ? `${from ?? "unowned"} → ${to ?? "unowned"}` : (to ?? ""),
    isMove ? formatPercent(ringShare) : "",
    reason,
  ];
}

function formatBalance({ before, after, moves, movedRingShare }: ChangeResult): string[] {
  const hasTraffic = after.nodes.some((node) => node.costMsPerSecond > 0);
  const renderBar = createBarRenderer(after.nodes, (node) =>
    hasTraffic ? node.costMsPerSecond : node.ringShare,
  );
  const rows = after.nodes.map((node, index) => {
    const previous = before.nodes[index]!;
    return [
      node.name,
      `${previous.shards} → ${node.shards}`,
      `${formatPercent(previous.ringShare)} → ${formatPercent(node.ringShare)}`,
      `${formatNumber(previous.callsPerSecond)} → ${formatNumber(node.callsPerSecond)}`,
      `${formatNumber(previous.costMsPerSecond)} → ${formatNumber(node.costMsPerSecond)}`,
      renderBar(node),
    ];
  });
  return [
    formatTable(["NODE", "SHARDS", "RING", "CALLS/S", "COST MS/S", ""], rows),
    `${formatCount(moves, "move")}, of ${formatPercent(movedRingShare)} of the ring. Busiest node over its share of the ` +
      `${hasTraffic ? "cost" : "ring"}: ${formatRatio(before.imbalance)}, predicted ${formatRatio(after.imbalance)}.`,
  ];
}

export function formatChangeResult(result: ChangeResult): string[] {
  if (result.steps.length === 0) return [];
  const groups = groupChanges(result.steps).sort(
    (a, b) => Number(a.kind === "move") - Number(b.kind === "move"),
  );
  const stepTable = formatTable(CHANGE_HEADER, groups.map(formatChangeRow));
  return result.moves > 0 ? [stepTable, ...formatBalance(result)] : [stepTable];
}
