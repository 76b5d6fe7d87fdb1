import type { HistoryEntry } from "../../cluster/coordinator/history.ts";
import { type OperationResult, pollAdmin } from "./admin-client.ts";

/** More than a table shows at first, so that sorting by wait or shed rate finds rows that are not among the busiest. */
const HOTSPOT_ROW_LIMIT = 200;
const HISTORY_LIMIT = 100;

export type ShardInfo = OperationResult<"shards">["shards"][number];

/** The result of 1 poll of the admin API. */
export interface ClusterState {
  atMs: number;
  status: OperationResult<"status">;
  /** Undefined until the first node has joined, and while the cluster store is down. */
  hotspots: OperationResult<"hotspots"> | undefined;
  shards: ShardInfo[];
  history: HistoryEntry[];
  isHistoryComplete?: boolean;
}

export const findClusterStoreOutage = ({ health }: ClusterState["status"]) =>
  health.findings.find((finding) => finding.kind === "store-down" && finding.store === "cluster");

export async function readClusterState(previous: ClusterState | undefined): Promise<ClusterState> {
  const status = await pollAdmin("status");
  if (status.shards.total === 0)
    return { atMs: Date.now(), status, hotspots: undefined, shards: [], history: [] };
  // The other operations have no newer data, and could delay the report of the outage.
  if (findClusterStoreOutage(status))
    return {
      shards: [],
      history: [],
      ...previous,
      atMs: Date.now(),
      status,
      hotspots: undefined,
      isHistoryComplete: false,
    };
  // A history entry is written after its table update, so the history is read once more after the last update.
  const isSameVersion = previous?.status.tableVersion === status.tableVersion;
  const [hotspots, { shards }, { entries }] = await Promise.all([
    pollAdmin("hotspots", { limit: HOTSPOT_ROW_LIMIT }),
    pollAdmin("shards"),
    isSameVersion && previous.isHistoryComplete
      ? { entries: previous.history }
      : pollAdmin("history", { limit: HISTORY_LIMIT }),
  ]);
  return { atMs: Date.now(), status, hotspots, shards, history: entries, isHistoryComplete: isSameVersion };
}
