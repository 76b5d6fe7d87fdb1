import { sumBy } from "../core/collections/sum.ts";
import type { ClusterLoad } from "./cluster-load.ts";

/** The time span of the dashboard's charts. */
export const TIMELINE_MS = 5 * 60_000;

const sumShedPerSecond = (servers: { shedPerSecond: number }[]) =>
  sumBy(servers, (server) => server.shedPerSecond);

/** Returns 1 data point of the dashboard's charts. Its property names are JSON fields of `/dashboard/trail`. */
export function createLoadSample({ callsPerSecond, imbalance, nodes, routers }: ClusterLoad) {
  return {
    calls: callsPerSecond,
    // Not the sum, because a router also counts the refusals that it forwards from nodes.
    shed: Math.max(sumShedPerSecond(nodes), sumShedPerSecond(routers)),
    waitMs: Math.max(0, ...nodes.map((node) => node.waitP99Ms)),
    storeMs: Math.max(0, ...nodes.map((node) => node.storeWaitMs)),
    imbalance,
  };
}

export type LoadSample = ReturnType<typeof createLoadSample>;
