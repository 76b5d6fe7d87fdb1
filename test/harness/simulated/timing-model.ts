import type { Runtime } from "../../../core/runtime.ts";
import type { Store } from "../../../store/store.ts";
import type { MemoryDatabase } from "../../../testing/memory-store.ts";
import type { SimulatedProcess } from "./simulated-process.ts";

/** A server has one store connection for entity data and one for its lease and the shard table. */
export type StoreConnection = "data" | "lease";

/**
 * How virtual time advances in a `SimulatedCluster`, and how long messages and store requests take.
 *
 *   FastForwardTiming   no latency; skips periodic timers    features whose tests span hours or days
 *   FixedLatencyTiming  constant latency; exact timers       rates, queues and rebalancing
 *   RandomizedTiming    seeded latency and clock drift       the simulation and the scripted races
 */
export interface TimingModel {
  /** The runtime of the test itself. No fault affects it. */
  readonly runtime: Runtime;
  readonly database: MemoryDatabase;
  /** Returns the clocks and timers of a new process. */
  createProcessRuntime(): Runtime;
  /** Calls `deliver` after the network latency between the 2 hosts. */
  scheduleDelivery(fromHost: string, toHost: string, deliver: () => void): void;
  connectStore(process: SimulatedProcess, connection: StoreConnection): Store;
  /** Advances virtual time until `promise` settles. */
  runUntil<Result>(promise: Promise<Result>): Promise<Result>;
  advance(durationMs: number): Promise<void>;
  /** Lets the other processes learn of a node that has just joined. */
  waitAfterJoin(): Promise<void>;
}
