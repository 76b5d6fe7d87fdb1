/** Keeps the last 5 minutes of the cluster's load, so that a dashboard opened during an incident shows its start. */
import { getHotspots } from "../../admin/hotspots.ts";
import type { AdminContext } from "../../admin/operations.ts";
import { PeriodicTask } from "../../core/periodic-task.ts";
import { createLoadSample, type LoadSample, TIMELINE_MS } from "../../hotspots/load-sample.ts";
import { sendJson } from "../../transport/http/responses.ts";
import type { HttpRoute } from "../../transport/http/server.ts";

/** About 1 window of the load reports. */
const SAMPLE_INTERVAL_MS = 5000;

/** It has an age instead of a timestamp, because the browser's clock may differ from the router's. */
export type LoadHistoryEntry = LoadSample & { ageMs: number; tableVersion: number };

export function startLoadHistory(adminContext: AdminContext): {
  route: HttpRoute;
  stop: () => Promise<void>;
} {
  const { runtime, tableCache } = adminContext;
  let samples: (LoadSample & { sampledAt: number; tableVersion: number })[] = [];
  const takeSample = async () => {
    const load = createLoadSample(await getHotspots(adminContext, { limit: 1 }));
    const now = runtime.now();
    samples = samples.filter(({ sampledAt }) => sampledAt > now - TIMELINE_MS);
    samples.push({ ...load, sampledAt: now, tableVersion: tableCache.table?.version ?? 0 });
  };
  // Sampling fails while there is no store or no node, which the charts show as a gap.
  const samplingTask = new PeriodicTask(runtime, SAMPLE_INTERVAL_MS, takeSample);
  const listEntries = (): LoadHistoryEntry[] =>
    samples.map(({ sampledAt, ...sample }) => ({ ...sample, ageMs: runtime.now() - sampledAt }));
  return {
    route: {
      method: "POST",
      path: /^\/dashboard\/trail$/,
      permission: "admin",
      handle: ({ response }) => sendJson(response, 200, JSON.stringify(listEntries())),
    },
    stop: () => samplingTask.stop(),
  };
}
