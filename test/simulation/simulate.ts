/**
 * Runs one seed: chooses a cluster, workloads and faults, runs them together, heals the faults, waits for convergence and
 * verifies each workload. The seed also selects a profile:
 *
 *   steady    no faults or changes                       no call fails, no eviction, each client's order is preserved
 *   planned   joins, drains and admin operations         no call fails, no eviction
 *   skewed    uneven load until the rebalancer acts      no call fails, no eviction
 *   outage    store outages                              no eviction
 *   faulty    any faults and changes
 */
import { COOLDOWN_MS } from "../../cluster/quarantine.ts";
import { getRouterAddress } from "../harness/simulated-cluster.ts";
import { type Counters, Simulator, type TraceWriter } from "../harness/simulated/simulator.ts";
import { createArray, createRange } from "../support/create-array.ts";
import type { SeededRandom } from "../support/seeded-random.ts";
import { CallMonitor } from "./call-monitor.ts";
import type { Fault } from "./faults/fault.ts";
import { FAULTS } from "./faults/index.ts";
import { MAX_CLOCK_SKEW_MS } from "./faults/process-faults.ts";
import { startStoreOutage } from "./faults/store-faults.ts";
import { QUARANTINE_COUNTER } from "./invariants.ts";
import {
  createMonitoredCluster,
  findConvergenceBlocker,
  type MonitoredCluster,
} from "./monitored-cluster.ts";
import { PLANNED_CHANGES, type PlannedChange } from "./planned-changes.ts";
import { createBankWorkload } from "./workloads/bank.ts";
import { createCatalogWorkload } from "./workloads/catalogs.ts";
import { createDirectoryWorkload } from "./workloads/directories.ts";
import { createLedgerWorkload } from "./workloads/ledgers.ts";
import { createPurgeWorkload } from "./workloads/purges.ts";
import { createTaskWorkload } from "./workloads/tasks.ts";
import { createTimerWorkload } from "./workloads/timers.ts";
import { createTransactionWorkload } from "./workloads/transactions.ts";
import { createWatcherWorkload } from "./workloads/watchers.ts";
import { createWorkflowWorkload } from "./workloads/workflows.ts";
import type { Workload, WorkloadContext } from "./workloads/workload.ts";

export const WORKLOAD_FACTORIES = {
  ledgers: createLedgerWorkload,
  bank: createBankWorkload,
  tasks: createTaskWorkload,
  timers: createTimerWorkload,
  watchers: createWatcherWorkload,
  catalogs: createCatalogWorkload,
  directories: createDirectoryWorkload,
  purges: createPurgeWorkload,
  transactions: createTransactionWorkload,
  workflows: createWorkflowWorkload,
};
/** The last profile takes the remaining probability. */
const PROFILE_PROBABILITIES = { steady: 0.04, planned: 0.15, skewed: 0.01, outage: 0.05, faulty: 1 };
const CONVERGENCE_TIMEOUT_MS = 60_000;

type Profile = keyof typeof PROFILE_PROBABILITIES;

export interface SimulationOptions {
  /** Replaces the seed's random set of workloads, except in the skewed profile, which depends on ledgers. */
  workload?: keyof typeof WORKLOAD_FACTORIES | undefined;
  writeTrace?: TraceWriter | undefined;
}

export interface SimulationResult {
  counters: Counters;
  violation: string | undefined;
}

export async function simulateSeed(
  seed: number,
  { workload, writeTrace }: SimulationOptions = {},
): Promise<SimulationResult> {
  const simulator = new Simulator(seed, writeTrace);
  const profile = pickProfile(simulator.random);
  simulator.incrementCounter(`profiles/${profile}`);
  await simulator.runScenario(() =>
    new SimulationRun(simulator, profile, workload, seed % 2 === 1).execute(),
  );
  const { counters, violation } = simulator;
  return { counters, violation: violation && `${profile} profile, ${violation}` };
}

function pickProfile(random: SeededRandom): Profile {
  let remainder = random.random();
  const [profile] = Object.entries(PROFILE_PROBABILITIES).find(
    ([, probability]) => (remainder -= probability) < 0,
  )!;
  return profile as Profile;
}

class SimulationRun {
  private readonly simulator: Simulator;
  private readonly random: SeededRandom;
  private readonly profile: Profile;
  private readonly calls: CallMonitor;
  private readonly workloads: Workload[];
  private readonly cluster: MonitoredCluster;
  private readonly leaseMs: number;
  private tableUpdateCountAtStart: number | undefined;
  private loadEndMs = Infinity;
  /** Unhealed faults, and the requests and messages that faults still delay. */
  private pendingEffectCount = 0;

  constructor(
    simulator: Simulator,
    profile: Profile,
    workload: SimulationOptions["workload"],
    listingsMayLag: boolean,
  ) {
    const { random } = simulator;
    const isFaulty = profile === "faulty";
    this.simulator = simulator;
    this.random = random;
    this.profile = profile;
    this.calls = new CallMonitor(simulator);
    const idleMs = random.pickItem([1, 100, 600_000]);
    const maxHandlerMs = profile === "skewed" ? 0 : random.pickItem([0, 0, 20, isFaulty ? 1500 : 200]);
    this.workloads = this.createWorkloads(workload, {
      simulator,
      calls: this.calls,
      idleMs,
      maxHandlerMs,
      isSteady: () =>
        profile === "steady" &&
        simulator.getCounter("coverage/table updates") === this.tableUpdateCountAtStart,
    });
    this.leaseMs = random.pickItem(isFaulty ? [400, 400, 800, 2000] : [1000, 2000]);
    const options = {
      leaseMs: this.leaseMs,
      shardCount: random.pickItem([2, 4, 8, 8, 16, 16, 32, 32, 32, 256]),
      maxNetworkLatencyMs: random.nextLogUniform(0.2, 10),
      maxStoreLatencyMs: random.nextLogUniform(0.5, 20),
      maxClockDrift: random.pickItem([0, 0.001, 0.04]),
      maxMemoryBytes: isFaulty && random.nextBoolean(0.1) ? 30_000 : undefined,
    };
    const getEntities = () =>
      this.workloads.flatMap(({ definition, transactions = [], tasks = [], workflows = [] }) => [
        definition,
        ...transactions,
        ...tasks,
        ...workflows,
      ]);
    simulator.trace?.(
      `${profile}: ${getEntities()
        .map(({ name }) => name)
        .join(", ")} ${JSON.stringify({ ...options, idleMs, maxHandlerMs })}`,
    );
    const onEvent = this.workloads.find((workload) => workload.onEvent)?.onEvent;
    this.cluster = createMonitoredCluster(simulator, {
      ...options,
      get entities() {
        return getEntities();
      },
      onEvent,
    });
    this.cluster.timing.store.listingsMayLag = listingsMayLag;
  }

  async execute(): Promise<void> {
    const { simulator, cluster, profile } = this;
    await this.startCluster();
    await this.runLoadAndFaults();
    await this.waitForConvergence();
    this.calls.allowsFailures = false;
    for (const workload of this.workloads) {
      await simulator.waitWhile(() => workload.findPendingWork?.(cluster), CONVERGENCE_TIMEOUT_MS, 500);
      // Verifies immediately, because a call that timed out can still run later and create more pending work.
      await workload.verifyResults(cluster);
    }
    const evictionCount = simulator.getCounter("evictions/node") + simulator.getCounter("evictions/router");
    if (profile !== "faulty" && evictionCount > 0)
      simulator.reportViolation(`expected no evictions, but there were ${evictionCount}`);
  }

  private createWorkloads(name: SimulationOptions["workload"], context: WorkloadContext): Workload[] {
    const { random, profile } = this;
    if (name && profile !== "skewed") return [WORKLOAD_FACTORIES[name](context)];
    const factories =
      profile === "skewed"
        ? [createLedgerWorkload]
        : random.pickSubset(Object.values(WORKLOAD_FACTORIES), 0.3);
    if ((profile === "steady" || random.nextBoolean(0.4)) && !factories.includes(createLedgerWorkload))
      factories.push(createLedgerWorkload);
    return factories.map((createWorkload) => createWorkload(context));
  }

  private async startCluster(): Promise<void> {
    const { simulator, random, cluster, profile } = this;
    const nodeCount = profile === "skewed" ? 3 : random.pickItem([1, 2, 2, 3, 3, 4]);
    const routerNames = createArray(random.pickItem([1, 2, 2]), (index) => `router${index}`);
    for (const index of createRange(nodeCount)) cluster.startNode({ name: `node${index}` });
    await Promise.all(routerNames.map((name) => cluster.startRouter({ name }).started));
    const routers = routerNames.map(getRouterAddress);
    for (const index of createRange(random.pickItem([1, 2, 3])))
      await cluster.connectClient({ routers, direct: random.nextBoolean(0.3) }, `client${index}`);
    await simulator.waitWhile(() => findConvergenceBlocker(cluster), CONVERGENCE_TIMEOUT_MS);
    // Until every process has read the shard table, a call can be retried and reordered as during a handoff.
    if (profile === "steady") await simulator.sleep(500);
    this.tableUpdateCountAtStart = simulator.getCounter("coverage/table updates");
    cluster.timing.store.onWrite(({ key, value }) => {
      if (key.startsWith("history/") && value?.includes('"load"'))
        simulator.incrementCounter("changes/by the rebalancer");
    });
  }

  private async runLoadAndFaults(): Promise<void> {
    const { random, calls, profile } = this;
    const durationMs = profile === "skewed" ? 16_000 : random.nextLogUniform(1500, 7000);
    this.loadEndMs = this.simulator.nowMs + durationMs;
    calls.allowsFailures = profile === "faulty" || profile === "outage";
    calls.shortTimeoutProbability = random.pickItem([0, 0.2, 0.9]);
    calls.abortProbability = random.pickItem([0, 0, 0.2]);

    const callIntervalMs = profile === "skewed" ? 20 : durationMs / random.nextLogUniform(40, 150);
    const loops = [this.repeatDuringLoad(callIntervalMs, () => this.startRandomCalls())];
    const addLoop = (meanRunCount: number, action: () => void) =>
      loops.push(this.repeatDuringLoad(durationMs / meanRunCount, action));
    // A run enables only a subset of the faults and changes, so each one occurs more often in it (swarm testing).
    if (profile === "faulty") {
      const faults = random.pickSubset(Object.entries(FAULTS), random.pickItem([0.1, 0.3]));
      addLoop(random.nextLogUniform(3, 16), () => this.injectFault(...random.pickItem(faults)));
    }
    if (profile === "outage") addLoop(2, () => this.injectFault("store outage", startStoreOutage));
    if (profile === "planned" || (profile === "faulty" && random.nextBoolean(0.5))) {
      const changes = random.pickSubset(Object.entries(PLANNED_CHANGES));
      addLoop(random.nextLogUniform(3, 14), () => this.startChange(...random.pickItem(changes)));
    }
    await Promise.all(loops);
  }

  private async waitForConvergence(): Promise<void> {
    const { simulator, cluster, calls } = this;
    await simulator.waitWhile(
      () => this.pendingEffectCount > 0 && "a fault is still active",
      CONVERGENCE_TIMEOUT_MS,
    );
    // Synchronizes the clocks forwards, which avoids waiting for timers that a fast clock scheduled.
    if (simulator.getCounter("faults/clock skew") > 0) cluster.setWallClockSkew(MAX_CLOCK_SKEW_MS);
    await simulator.waitWhile(
      () =>
        findConvergenceBlocker(cluster) ??
        (calls.pendingCallCount > 0 && `${calls.pendingCallCount} calls are pending`),
      CONVERGENCE_TIMEOUT_MS,
    );
    if (simulator.getCounter(QUARANTINE_COUNTER) > 0) await simulator.sleep(COOLDOWN_MS + 10_000);
  }

  private async repeatDuringLoad(meanIntervalMs: number, action: () => void): Promise<void> {
    for (;;) {
      const delayMs = this.random.nextUniform(0, 2 * meanIntervalMs);
      if (this.simulator.nowMs + delayMs > this.loadEndMs) return;
      await this.simulator.sleep(delayMs);
      action();
    }
  }

  private startRandomCalls(): void {
    const { random, cluster, calls } = this;
    const client = random.pickItem(cluster.clients);
    // The client may be paused. The run must not converge before it has made these calls.
    calls.pendingCallCount++;
    client.process.dispatchEvent(() => {
      random.pickItem(this.workloads).startCalls(client, cluster);
      calls.pendingCallCount--;
    });
  }

  private readonly scheduleEffect = (delayMs: number, effect: () => unknown): void => {
    this.pendingEffectCount++;
    this.simulator.schedule(delayMs, () => {
      this.pendingEffectCount--;
      effect();
    });
  };

  private injectFault(name: string, fault: Fault): void {
    const { simulator, random, cluster, leaseMs, scheduleEffect } = this;
    // 50% of faults end within the lease, and 50% last long enough to cause an eviction.
    const durationMs = random.nextBoolean(0.5)
      ? random.nextLogUniform(20, leaseMs)
      : random.nextUniform(0.9, 2.5) * leaseMs;
    simulator.trace?.(`fault: ${name} for ${Math.round(durationMs)} ms`);
    const heal = fault({ cluster, random, leaseMs, durationMs, scheduleEffect });
    if (!heal) return;
    simulator.incrementCounter(`faults/${name}`);
    scheduleEffect(durationMs, heal);
  }

  private startChange(name: string, change: PlannedChange): void {
    const { simulator, random, cluster } = this;
    const hotEntities = this.workloads.flatMap(({ definition, hotIds }) =>
      hotIds.map((id) => ({ type: definition.name, id })),
    );
    simulator.trace?.(`change: ${name}`);
    if (change({ cluster, random, hotEntities })) simulator.incrementCounter(`changes/${name}`);
  }
}
