/**
 * The contract between a supervisor and its workers.
 *
 * A worker reads its `WorkerSettings` from an environment variable, starts 1 server, and calls `reportStarted` or
 * `reportFailed`. It drains and exits when its IPC channel closes. That is how the supervisor stops it, and it also
 * happens when the supervisor is killed, so no worker outlives its supervisor by more than `getStopTimeoutMs`.
 */
import type { MonitoringSource } from "../../server/monitoring-source.ts";
import { DRAIN_TIMEOUT_MS } from "../../shard-node/node/drain-node.ts";
import type { ServerAddresses, ServerSpec } from "../server-spec.ts";

/** Not an argument, because other users can read those, and the settings contain secrets. */
export const SETTINGS_VARIABLE = "SHARDLING_WORKER_SETTINGS";
/** Covers the rest of a node's handoff and the 7 s that it waits for callers to disconnect. */
const STOP_MARGIN_MS = 15_000;

export function getStopTimeoutMs(spec: ServerSpec): number {
  const { drainTimeoutMs = 0 } = spec.role === "node" ? spec.options : {};
  return Math.max(DRAIN_TIMEOUT_MS, drainTimeoutMs) + STOP_MARGIN_MS;
}

export interface WorkerSettings {
  spec: ServerSpec;
  /** From 1. */
  workerNumber: number;
  logLevel: string;
}

/** Its `MonitoringSource` covers all workers. */
export interface SupervisorApi extends MonitoringSource {
  reportStarted(addresses: ServerAddresses): void;
  reportFailed(errorMessage: string): void;
}

export interface WorkerApi extends MonitoringSource {
  ping(): void;
}
