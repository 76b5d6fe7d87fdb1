import { readLoadHistory } from "./admin-client.ts";
import { type ClusterState, readClusterState } from "./cluster-state.ts";
import { type RecentMove, updateRecentMoves } from "./ring-layout.ts";
import { createTimeline, type TimelineSample, updateTimeline } from "./timeline.ts";

/** By node name. A node keeps its index while other nodes join and leave. */
export type ColorIndexes = ReadonlyMap<string, number>;

/** Everything that the page renders: the latest state, and what is derived from the earlier ones. */
export interface Snapshot extends ClusterState {
  timeline: TimelineSample[];
  recentMoves: RecentMove[];
  colorIndexes: ColorIndexes;
}

function updateColorIndexes(previous: ColorIndexes | undefined, { status }: ClusterState): ColorIndexes {
  const nodeNames = status.nodes.map((node) => node.name).sort();
  const colorIndexes = new Map([...(previous ?? [])].filter(([name]) => nodeNames.includes(name)));
  const usedIndexes = new Set(colorIndexes.values());
  let nextIndex = 0;
  for (const newName of nodeNames.filter((name) => !colorIndexes.has(name))) {
    while (usedIndexes.has(nextIndex)) nextIndex++;
    colorIndexes.set(newName, nextIndex++);
  }
  return colorIndexes;
}

export async function readNextSnapshot(previous: Snapshot | undefined): Promise<Snapshot> {
  const timeline = previous?.timeline ?? createTimeline(await readLoadHistory(), Date.now());
  const state = await readClusterState(previous);
  return {
    ...state,
    timeline: updateTimeline(timeline, state),
    recentMoves: updateRecentMoves(previous, state),
    colorIndexes: updateColorIndexes(previous?.colorIndexes, state),
  };
}
