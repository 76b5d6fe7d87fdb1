/** The SVG layers of the ring chart. The number of paths does not depend on the shard count. */
import { computeLoadHistogram, getShardRange, type RingRange, toRingPosition } from "../data/ring-layout.ts";
import type { ColorIndexes, Snapshot } from "../data/snapshot.ts";
import { formatEntityName, getFindingSubject } from "../data/subjects.ts";
import { getNodeColor } from "./text.tsx";

export const RADIUS = { moves: 102, owners: 121, barStart: 135, barEnd: 170, markers: 178, viewBox: 190 };
const HISTOGRAM_BIN_COUNT = 128;
/** A bin is hot above this multiple of the mean load. No bar has its full length below it. */
const HOT_BIN_RATIO = 5;
/** Keeps a shard with only 1 key hash visible. */
const MIN_ARC_LENGTH = 0.002;
const MAX_FINDING_MARKERS = 9;

const toCoordinates = (position: number, radius: number) =>
  [Math.sin(2 * Math.PI * position), -Math.cos(2 * Math.PI * position)].map((unit) =>
    (unit * radius).toFixed(2),
  );
const formatPoint = (position: number, radius: number) => toCoordinates(position, radius).join(" ");
const createRadialPath = (position: number, innerRadius: number, outerRadius: number) =>
  `M${formatPoint(position, innerRadius)}L${formatPoint(position, outerRadius)}`;

/** A long range is drawn as 2 arcs, because 1 SVG arc cannot be a full circle. */
export function createArcPath({ start, end }: RingRange, radius: number, minLength = MIN_ARC_LENGTH): string {
  const visibleEnd = Math.max(end, start + minLength);
  const createArcTo = (position: number) => `A${radius} ${radius} 0 0 1 ${formatPoint(position, radius)}`;
  const firstHalf = visibleEnd - start > 0.25 ? createArcTo((start + visibleEnd) / 2) : "";
  return `M${formatPoint(start, radius)}${firstHalf}${createArcTo(visibleEnd)}`;
}

function mergeAdjacentRanges(ranges: readonly RingRange[]): RingRange[] {
  const merged: RingRange[] = [];
  for (const { start, end } of ranges) {
    const last = merged.at(-1);
    if (last?.end === start) last.end = end;
    else merged.push({ start, end });
  }
  return merged;
}

interface NodeArcsProps {
  ranges: (RingRange & { node: string | null })[];
  radius: number;
  minLength?: number;
  colorIndexes: ColorIndexes;
}

/** Renders 1 path per node. */
function NodeArcs({ ranges, radius, minLength, colorIndexes }: NodeArcsProps) {
  return (
    <>
      {[...Map.groupBy(ranges, (range) => range.node)].map(([node, nodeRanges]) => (
        <path
          key={node}
          stroke={getNodeColor(colorIndexes, node)}
          d={mergeAdjacentRanges(nodeRanges)
            .map((range) => createArcPath(range, radius, minLength))
            .join("")}
        />
      ))}
    </>
  );
}

function LoadBars({ snapshot }: { snapshot: Snapshot }) {
  const bins = computeLoadHistogram(snapshot, HISTOGRAM_BIN_COUNT);
  const hotThreshold = (HOT_BIN_RATIO * bins.reduce((sum, load) => sum + load)) / HISTOGRAM_BIN_COUNT;
  const fullScaleLoad = Math.max(hotThreshold, ...bins) || 1;
  const hasFindings = snapshot.status.health.findings.length > 0;
  const createBarsPath = (isHot: boolean) =>
    bins
      .map((load, index) => {
        if ((hasFindings && load > hotThreshold) !== isHot) return "";
        // A square-root scale keeps the other bars visible beside a hot key.
        const length = Math.sqrt(load / fullScaleLoad) * (RADIUS.barEnd - RADIUS.barStart);
        return createRadialPath(
          (index + 0.5) / HISTOGRAM_BIN_COUNT,
          RADIUS.barStart,
          RADIUS.barStart + length,
        );
      })
      .join("");
  return (
    <g class="load-bars">
      <path d={createBarsPath(false)} />
      <path d={createBarsPath(true)} class="hot" />
    </g>
  );
}

function FindingMarkers({ snapshot: { status, hotspots } }: { snapshot: Snapshot }) {
  const markers = status.health.findings.slice(0, MAX_FINDING_MARKERS).map((finding, index) => {
    const subject = getFindingSubject(finding);
    const keyHash =
      hotspots?.entities.find((entity) => formatEntityName(entity) === subject)?.point ??
      hotspots?.keys.find((key) => "shardKey" in finding && key.shardKey === finding.shardKey)?.point ??
      (finding.kind === "hot-shard" ? Number.parseInt(finding.shard, 16) : undefined);
    if (keyHash === undefined) return null;
    const position = toRingPosition(keyHash);
    const [x, y] = toCoordinates(position, RADIUS.markers);
    return (
      <g class="finding-marker" key={finding.kind + subject}>
        <title>{subject}</title>
        <path d={createRadialPath(position, RADIUS.barStart, RADIUS.markers)} />
        <circle cx={x} cy={y} r="11" />
        <text x={x} y={y}>
          {index + 1}
        </text>
      </g>
    );
  });
  return <>{markers}</>;
}

export function RingLayers({ snapshot }: { snapshot: Snapshot }) {
  const { shards, recentMoves, colorIndexes } = snapshot;
  const ownedRanges = shards.map((shard) => ({ ...getShardRange(shard), node: shard.node }));
  const movingRanges = ownedRanges.filter((_, index) => shards[index]!.movingTo !== null);
  const movedRanges = recentMoves.map((move) => ({ ...move, node: move.previousOwner }));
  return (
    <>
      <g class="owners">
        <NodeArcs ranges={ownedRanges} radius={RADIUS.owners} minLength={0} colorIndexes={colorIndexes} />
      </g>
      <g class="moves">
        <NodeArcs
          ranges={[...movedRanges, ...movingRanges]}
          radius={RADIUS.moves}
          colorIndexes={colorIndexes}
        />
      </g>
      <LoadBars snapshot={snapshot} />
      <FindingMarkers snapshot={snapshot} />
    </>
  );
}
