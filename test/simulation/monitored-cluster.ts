import { encodeTable, TABLE_KEY } from "../../cluster/shard-table-record.ts";
import type { Log } from "../../core/runtime.ts";
import type { DomainEvent } from "../../entity/index.ts";
import { RING_SIZE } from "../../placement/ring.ts";
import { createEmptyTable } from "../../placement/shard-table.ts";
import type { NodeOptions } from "../../shard-node/options.ts";
import { ABSENT } from "../../store/store.ts";
import { SimulatedCluster } from "../harness/simulated-cluster.ts";
import {
  RandomizedTiming,
  type RandomizedTimingOptions,
} from "../harness/simulated/discrete-event-timing.ts";
import type { SimulatedProcess } from "../harness/simulated/simulated-process.ts";
import type { Simulator } from "../harness/simulated/simulator.ts";
import { createArray } from "../support/create-array.ts";
import { checkSingleOwner, monitorStoreWrites } from "./invariants.ts";

export type MonitoredCluster = SimulatedCluster<RandomizedTiming>;

export interface MonitoredClusterOptions extends RandomizedTimingOptions {
  /** It is read each time that a node starts. */
  entities: NodeOptions["entities"];
  middleware?: NodeOptions["middleware"];
  /** `process` is the node that publishes the event. */
  onEvent?: ((event: DomainEvent, process: SimulatedProcess) => unknown) | undefined;
  leaseMs: number;
  /** With few shards a run is faster, and each handoff affects more calls. */
  shardCount: number;
  maxMemoryBytes?: number | undefined;
}

/** Logging an error is a violation. Other lines go to the trace. */
function createLog(simulator: Simulator, host: string): Log {
  // A stack's outer frames depend on the real event loop.
  const traceEntry = (fields: object, message: string) =>
    simulator.trace?.(`${host} logs: ${message} ${JSON.stringify({ ...fields, stack: undefined })}`);
  return {
    debug() {},
    info: traceEntry,
    warn: traceEntry,
    // The workloads' own failures start with this text.
    error: (fields, message) =>
      String(fields.error).startsWith("injected failure")
        ? traceEntry(fields, message)
        : simulator.reportViolation(`${host} logged an error: ${message} ${JSON.stringify(fields)}`),
  };
}

/** Creates a cluster without servers, with randomized timing, that reports any broken invariant to `simulator`. */
export function createMonitoredCluster(
  simulator: Simulator,
  options: MonitoredClusterOptions,
): MonitoredCluster {
  const { leaseMs, shardCount, maxMemoryBytes = 1e9, onEvent } = options;
  const cluster: MonitoredCluster = new SimulatedCluster(new RandomizedTiming(simulator, options), {
    getNodeOptions: (process) => ({
      entities: options.entities,
      middleware: options.middleware,
      leaseMs,
      maxMemoryBytes,
      // A restarted node may or may not reuse its predecessor's address.
      listen: `${process.host}:${simulator.random.pickItem([0, 7500])}`,
      onEvent: onEvent && ((event) => onEvent(event, process)),
    }),
    overrideEnvironment: (_environment, host) => ({ log: createLog(simulator, host) }),
    onHandlerRun: (entity) => checkSingleOwner(cluster, entity),
    hasPoisonGuard: true,
    trace: simulator.trace,
  });
  monitorStoreWrites(cluster);

  const defaultTable = createEmptyTable("simulated");
  if (shardCount !== defaultTable.shards.length) {
    const shards = createArray(shardCount, (index) => ({
      start: Math.floor((index * RING_SIZE) / shardCount),
      owner: null,
    }));
    cluster.timing.store.write(TABLE_KEY, encodeTable({ ...defaultTable, shards }), ABSENT);
  }
  return cluster;
}

/** Returns why the cluster has not converged, or undefined if it has. */
export function findConvergenceBlocker(cluster: MonitoredCluster): string | undefined {
  const unreadyServer = cluster.servers.values().find(({ state }) => state !== "running");
  if (unreadyServer) return `${unreadyServer.process.host} is ${unreadyServer.state}`;
  const { nodes, shards } = cluster.records.readTable();
  const liveIds = new Set(cluster.listServers("node").map((node) => node.inspector!.getIncarnationId()));
  if (nodes.length !== liveIds.size || nodes.some((node) => !liveIds.has(node.incarnation)))
    return "the shard table does not list exactly the live nodes";
  const shard = shards.find(({ owner, handoff }) => handoff || owner === null || !liveIds.has(owner));
  return shard && `a shard has no live owner or is in a handoff: ${JSON.stringify(shard)}`;
}
