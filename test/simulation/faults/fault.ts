import type { SimulatedServer } from "../../harness/simulated-cluster.ts";
import type { SeededRandom } from "../../support/seeded-random.ts";
import type { MonitoredCluster } from "../monitored-cluster.ts";

/** The longest delay of a message or a store request. */
export const MAX_DELAY_MS = 4000;

export interface FaultContext {
  cluster: MonitoredCluster;
  random: SeededRandom;
  leaseMs: number;
  /** The time until the fault is healed. */
  durationMs: number;
  /** Schedules an effect that may outlast the fault. The run waits for it before checking convergence. */
  scheduleEffect: (delayMs: number, effect: () => unknown) => void;
}

export type HealFault = () => unknown;

/** Injects a fault and returns the function that heals it, or returns undefined if the fault has no target now. */
export type Fault = (context: FaultContext) => HealFault | undefined;

export function combineHealers(...healers: HealFault[]): HealFault {
  return () => {
    for (const heal of healers) heal();
  };
}

/** Picks a node with probability 0.8, and otherwise a router. */
export function pickServer({ cluster, random }: FaultContext): SimulatedServer | undefined {
  return random.pickItem(cluster.listServers(random.nextBoolean(0.8) ? "node" : "router"));
}

/** Healing restarts the server. */
export function crashServer({ cluster }: FaultContext, server: SimulatedServer): HealFault {
  cluster.killServer(server);
  return () => server.restart();
}
