/** Starts a `SimulatedCluster` for a test, with nodes, routers and one client. */
import { onTestFinished } from "vitest";
import type { RateLimits } from "../../../cluster/rate-limits/config.ts";
import { silentLog } from "../../../core/runtime.ts";
import type { RouterOptions } from "../../../router/router.ts";
import type { NodeOptions } from "../../../shard-node/options.ts";
import { MemoryDatabase, MemoryStore } from "../../../testing/memory-store.ts";
import { type EnvironmentOverride, SimulatedCluster } from "../simulated-cluster.ts";
import { FixedLatencyTiming } from "./discrete-event-timing.ts";
import { FastForwardTiming } from "./fast-forward-timing.ts";
import { documentEntity, itemEntity } from "./item-entity.ts";
import { START_MS } from "./simulator.ts";
import type { TimingModel } from "./timing-model.ts";

export { START_MS };

/** Tests with statistical thresholds can fail under some seeds. Set SEED to measure how often. */
const SEED = Number(process.env.SEED ?? 1);

/** Any other property is an option of every node. `entities` defaults to `itemEntity` and `documentEntity`. */
export interface StartOptions extends Partial<NodeOptions> {
  /** Default: 1. They are named node-1, node-2 and so on. */
  nodeCount?: number;
  /** Default: 1. They are named router-1, router-2 and so on. */
  routerCount?: number;
  /** The rate limits of those routers. */
  limits?: RateLimits;
  routerOptions?: RouterOptions;
  overrideEnvironment?: EnvironmentOverride;
  /** Default: false. See `InspectionOptions`. */
  hasPoisonGuard?: boolean;
}

export type FixedLatencyCluster = SimulatedCluster<FixedLatencyTiming>;
export type FastForwardCluster = SimulatedCluster<FastForwardTiming>;

async function startCluster<Timing extends TimingModel>(timing: Timing, options: StartOptions) {
  const {
    nodeCount = 1,
    routerCount = 1,
    limits,
    routerOptions,
    overrideEnvironment,
    hasPoisonGuard,
    ...nodeOptions
  } = options;
  const cluster = new SimulatedCluster(timing, {
    getNodeOptions: () => ({ entities: [itemEntity, documentEntity], ...nodeOptions }),
    overrideEnvironment,
    hasPoisonGuard,
  });
  for (let index = 0; index < nodeCount; index++) await cluster.addNode();
  for (let index = 0; index < routerCount; index++) await cluster.addRouter({ limits, ...routerOptions });
  await cluster.connectClient();
  return cluster;
}

/** The cluster needs no teardown, because it runs only while the test waits for it. */
export function startFixedLatencyCluster(options: StartOptions = {}): Promise<FixedLatencyCluster> {
  return startCluster(new FixedLatencyTiming(SEED), options);
}

/** The cluster stops when the current test finishes. Its wall clock starts at `startMs`. */
export async function startFastForwardCluster({
  startMs = START_MS,
  overrideEnvironment,
  ...options
}: StartOptions & { startMs?: number }): Promise<FastForwardCluster> {
  // Skipping time must not evict a member. As in `shardling/testing`, node leases never expire, and the router keeps its
  // lease in a database that no node reads. Its warnings about that lease are discarded.
  const cluster = await startCluster(new FastForwardTiming(startMs), {
    ...options,
    leaseMs: Number.MAX_SAFE_INTEGER,
    overrideEnvironment: (environment, host) => ({
      ...(host.startsWith("router") && {
        log: silentLog,
        leaseStore: new MemoryStore(environment.runtime, new MemoryDatabase()),
      }),
      ...overrideEnvironment?.(environment, host),
    }),
  });
  onTestFinished(() => cluster.stop());
  return cluster;
}
