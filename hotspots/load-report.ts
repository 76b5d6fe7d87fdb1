/**
 * The load that a node or router reports for one window. The field names of the `*Metrics` types are public: they
 * appear unchanged in the JSON of the `hotspots` operation.
 */
import type { EntityId } from "../core/ids.ts";
import type { Arrivals } from "./arrival-counter.ts";

export const WINDOWS = ["recent", "minute"] as const;
/** "recent" is about 5 seconds. */
export type WindowName = (typeof WINDOWS)[number];

export interface LoadMetrics {
  /** Includes shed calls. */
  callsPerSecond: number;
  /** Calls rejected before completion, because a mailbox or node was full or a deadline passed. */
  shedPerSecond: number;
  /** From a call's arrival until its handler starts. For a router, the event loop delay. */
  waitP50Ms: number;
  waitP99Ms: number;
  /** Utilization, from 0 to 1: of handlers for an entity or shard, and of the event loop for a node or router. */
  busy: number;
  /** The mean time that a reply waits for the store. */
  storeWaitMs: number;
  /** The mean number of pending calls, or the current number if a queue is stalled. */
  mailbox: number;
}

export const IDLE_METRICS: LoadMetrics = {
  callsPerSecond: 0,
  shedPerSecond: 0,
  waitP50Ms: 0,
  waitP99Ms: 0,
  busy: 0,
  storeWaitMs: 0,
  mailbox: 0,
};

export interface EntityMetrics extends LoadMetrics {
  type: string;
  id: EntityId;
  /** The key hash. */
  point: number;
  /** The fraction of its calls that are queries. */
  reads: number;
  /** The fraction of its calls that arrived while another was pending. */
  overlap: number;
  /** The mean handler duration. */
  runMs: number;
  /** The mean number of calls whose handler has not started, or the current number if the queue is stalled. */
  queued: number;
  /** The mean number of transactions and commands that wait for its lock. Absent if none did. */
  lockQueue?: number | undefined;
}

export interface EntityReport extends EntityMetrics {
  /** Absent if it had none. */
  work?: { storedBytesPerSecond: number; methods: [method: string, msPerSecond: number][] } | undefined;
}

export interface KeyMetrics {
  /** The key hash. */
  point: number;
  shardKey: string;
  callsPerSecond: number;
  /** A lower bound on the number of entities with this key that were called. */
  entities: number;
}

/** The call rate of the key hashes from `start` (inclusive) to `end` (exclusive). */
export type RangeLoad = [start: number, end: number, callsPerSecond: number];

export type KeyWork = [keyHash: number, callsPerSecond: number, msPerSecond: number];

/** See work.ts. */
export interface WorkReport {
  msPerSecond: number;
  /** The lowest of any interval in the window. */
  sustainedMsPerSecond: number;
  /** For the element of `rangeLoads` at the same index. The sum of squares gives the sampling noise. */
  ranges: [msPerSecond: number, squaredMsPerSecond: number][];
  /** The keys with the most calls or the most work. */
  keys: KeyWork[];
}

export interface LoadReport extends LoadMetrics {
  seconds: number;
  /** The lowest rate of any interval in the window, so a spike does not raise it. */
  sustainedPerSecond: number;
  /** An entity's or key's rate is never too high, and is too low by at most this. */
  errorPerSecond: number;
  /** A lower bound on the number of entities that were called. */
  activeEntities: number;
  entities: EntityReport[];
  keys: KeyMetrics[];
  /** The shards with the most calls or the most work. */
  shards: (LoadMetrics & { start: number; end: number })[];
  /** Every shard that had calls or work. Ranges from different table versions may overlap. */
  rangeLoads: RangeLoad[];
  arrivals: Arrivals[];
  /** Absent only in a report that release 0.1 has left in the store. */
  work?: WorkReport | undefined;
}

/** A handler that runs for at least this long is slow. */
export const SLOW_RUN_MS = 2;

/** A shorter `lockQueue` is no contention: 1 sequential client can cause a queue of up to 1. */
export const MIN_LOCK_QUEUE = 2;

/** Whether the entity's handlers are slow, and busy enough that calls queue behind them. */
export function isSlowEntity({ runMs, busy, queued }: EntityMetrics): boolean {
  return runMs >= SLOW_RUN_MS && busy >= 0.25 && queued >= 1;
}
