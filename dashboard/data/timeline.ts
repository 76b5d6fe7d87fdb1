/** The charts' data: the router's load history from before the page opened, followed by 1 sample per poll. */
import type { HistoryEntry } from "../../cluster/coordinator/history.ts";
import type { TableUpdateCause } from "../../cluster/coordinator/table-update.ts";
import { createLoadSample, type LoadSample, TIMELINE_MS } from "../../hotspots/load-sample.ts";
import type { LoadHistoryEntry } from "../../router/http/load-history.ts";
import type { ClusterState } from "./cluster-state.ts";

/** Samples that are further apart than this are not connected by a line. */
const MAX_SAMPLE_GAP_MS = 12_000;

export const ANNOTATIONS = {
  move: { symbol: "◆", label: "shards moved" },
  join: { symbol: "▲", label: "node joined" },
  leave: { symbol: "▼", label: "node left" },
  herd: { symbol: "✱", label: "herd or timer storm" },
};
type AnnotationKind = keyof typeof ANNOTATIONS;

export type MetricName = keyof LoadSample;

/** A sample without metrics represents a gap. */
export interface TimelineSample extends Partial<LoadSample> {
  atMs: number;
  tableVersion: number;
  annotations: AnnotationKind[];
}

export function getAnnotationKind({ causes }: HistoryEntry): AnnotationKind {
  const hasCause = (...kinds: TableUpdateCause["kind"][]) =>
    causes.some((cause) => kinds.includes(cause.kind));
  if (hasCause("leave", "eviction")) return "leave";
  return hasCause("join") ? "join" : "move";
}

function appendSample(timeline: TimelineSample[], sample: TimelineSample): void {
  const last = timeline.at(-1);
  if (last && sample.atMs - last.atMs > MAX_SAMPLE_GAP_MS)
    timeline.push({ atMs: last.atMs + 1, tableVersion: last.tableVersion, annotations: [] });
  timeline.push(sample);
}

export function createTimeline(loadHistory: LoadHistoryEntry[], nowMs: number): TimelineSample[] {
  const timeline: TimelineSample[] = [];
  for (const { ageMs, ...sample } of loadHistory)
    appendSample(timeline, { ...sample, atMs: nowMs - ageMs, annotations: [] });
  return timeline;
}

export function updateTimeline(
  previous: TimelineSample[],
  { atMs, status: { tableVersion }, hotspots, history }: ClusterState,
): TimelineSample[] {
  const timeline = previous.filter((sample) => sample.atMs > atMs - TIMELINE_MS && sample.atMs < atMs);
  appendSample(timeline, {
    atMs,
    tableVersion,
    annotations: [],
    ...(hotspots && createLoadSample(hotspots)),
  });
  const addAnnotation = (kind: AnnotationKind, isAfterEvent: (sample: TimelineSample) => boolean) => {
    const index = timeline.findIndex(isAfterEvent);
    // An event before the first sample may be arbitrarily old, so it is not shown.
    const sample = index > 0 ? timeline[index] : undefined;
    if (sample && !sample.annotations.includes(kind))
      timeline[index] = { ...sample, annotations: [...sample.annotations, kind] };
  };
  for (const entry of history) {
    const kind = getAnnotationKind(entry);
    // Matched by version rather than by time, because the entry's timestamp is from another machine's clock.
    if (entry.moves > 0 || kind !== "move")
      addAnnotation(kind, (sample) => sample.tableVersion >= entry.tableVersion);
  }
  for (const finding of hotspots?.findings ?? [])
    if (finding.kind === "herd" || finding.kind === "timer-storm")
      addAnnotation("herd", (sample) => sample.atMs >= finding.at);
  return timeline;
}
