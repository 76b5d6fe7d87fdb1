import { useMemo, useState } from "preact/hooks";
import { formatCount, formatNumber, formatPercent } from "../../core/format.ts";
import type { ShardInfo } from "../data/cluster-state.ts";
import { findShardIndexAt, getShardRange } from "../data/ring-layout.ts";
import type { Snapshot } from "../data/snapshot.ts";
import { createArcPath, RADIUS, RingLayers } from "./ring-layers.tsx";
import { NodeName } from "./text.tsx";

const VIEW_BOX = [-1, -1, 2, 2].map((factor) => factor * RADIUS.viewBox).join(" ");
const MAX_LEGEND_NODES = 8;
const SHARD_OFFSET_BY_KEY: Record<string, number> = {
  ArrowRight: 1,
  ArrowLeft: -1,
  PageDown: 16,
  PageUp: -16,
};

type CenterLabel = [value: string, unit: string, detail: string];

function getClusterLabel({ status, hotspots, recentMoves }: Snapshot): CenterLabel {
  const { total, moving } = status.shards;
  const movedShare = recentMoves.reduce((sum, { start, end }) => sum + end - start, 0);
  let detail = formatCount(total, "shard");
  if (moving > 0) detail = `◆ ${formatNumber(moving)} moving`;
  else if (movedShare > 0) detail = `◆ ${formatPercent(Math.min(1, movedShare))} recently moved`;
  return [formatNumber(hotspots?.callsPerSecond ?? 0), "calls per second", detail];
}

function getShardLabel({
  shard,
  node,
  movingTo,
  pin,
  callsPerSecond,
  costMsPerSecond,
}: ShardInfo): CenterLabel {
  const ownerText = `${node ?? "no node"}${movingTo ? ` → ${movingTo}` : ""}${pin ? ", pinned" : ""}`;
  return [
    formatNumber(costMsPerSecond),
    `ms/s for ${formatNumber(callsPerSecond)} calls/s in ${shard}`,
    ownerText,
  ];
}

export function Ring({ snapshot }: { snapshot: Snapshot }) {
  const { shards, colorIndexes, hotspots } = snapshot;
  const [cursorPosition, setCursorPosition] = useState<number | undefined>(undefined);
  const [selectedNode, setSelectedNode] = useState<string | undefined>(undefined);
  // Memoized, so that pointer movement does not render the layers again.
  const layers = useMemo(() => <RingLayers snapshot={snapshot} />, [snapshot]);
  const shardIndex = cursorPosition === undefined ? -1 : findShardIndexAt(shards, cursorPosition);
  const selectedShard = shards[shardIndex];
  const outlinedShards = selectedShard ? [selectedShard] : shards.filter(({ node }) => node === selectedNode);
  const outlinePath = outlinedShards
    .map((shard) => createArcPath(getShardRange(shard), RADIUS.owners))
    .join("");
  const [value, unit, detail] = selectedShard ? getShardLabel(selectedShard) : getClusterLabel(snapshot);

  const onPointerMove = ({ currentTarget, clientX, clientY }: PointerEvent) => {
    const { left, top, width } = (currentTarget as Element).getBoundingClientRect();
    const [x, y] = [(clientX - left) / width - 0.5, (clientY - top) / width - 0.5];
    const isOnRing = Math.hypot(x, y) * 2 * RADIUS.viewBox > RADIUS.moves - 10;
    setCursorPosition(isOnRing ? (Math.atan2(x, -y) / (2 * Math.PI) + 1) % 1 : undefined);
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const offset = SHARD_OFFSET_BY_KEY[event.key];
    if (offset === undefined) return;
    event.preventDefault();
    setCursorPosition(getShardRange(shards.at((shardIndex + offset) % shards.length)!).start);
  };
  const legendNodes = (hotspots?.nodes ?? []).slice(0, MAX_LEGEND_NODES);
  const omittedNodeCount = colorIndexes.size - legendNodes.length;
  return (
    <section class="panel ring" aria-label="Ring">
      <div
        class="ring-chart"
        tabIndex={0}
        role="group"
        aria-label="The hash ring. The left and right arrow keys select a shard."
        onPointerMove={onPointerMove}
        onPointerLeave={() => setCursorPosition(undefined)}
        onBlur={() => setCursorPosition(undefined)}
        onKeyDown={onKeyDown}
      >
        <svg viewBox={VIEW_BOX} aria-hidden="true">
          {layers}
        </svg>
        <svg viewBox={VIEW_BOX} aria-hidden="true" class="overlay">
          <path class="outline" d={outlinePath} />
        </svg>
        <p aria-live={selectedShard ? "polite" : "off"}>
          <strong>{value}</strong>
          <span class="muted">{unit}</span>
          <span>{detail}</span>
        </p>
      </div>
      <div class="legend">
        {legendNodes
          .toSorted((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }))
          .map(({ name, costShare }) => (
            <button
              key={name}
              aria-pressed={name === selectedNode}
              title="The node's share of the cost. Select it to highlight its shards."
              onClick={() => setSelectedNode(name === selectedNode ? undefined : name)}
            >
              <NodeName colorIndexes={colorIndexes} node={name} />{" "}
              <span class="muted">{formatPercent(costShare)}</span>
            </button>
          ))}
        {omittedNodeCount > 0 && <span class="muted">and {omittedNodeCount} with less load</span>}
      </div>
      <p class="caption">Ring: owner. Bars: cost. Numbers: findings. Inner arcs: moves, by previous owner.</p>
    </section>
  );
}
